"""The Gradio app's tabs, API and downloads. They gather and lay out; the logic lives outside."""
