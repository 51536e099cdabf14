"""Tells a dead token from the Hub's other refusals. It answers one with 401, even on a public repo."""

TOKEN_REFUSED = "your Hugging Face token has expired or was revoked. Replace HF_TOKEN, or run `hf auth login` again"


def is_token_refused(error: BaseException | None) -> bool:
    from huggingface_hub.errors import HfHubHTTPError

    if isinstance(error, HfHubHTTPError):
        return error.response.status_code == 401 and "Authorization" in error.response.request.headers
    return error is not None and is_token_refused(error.__cause__)
