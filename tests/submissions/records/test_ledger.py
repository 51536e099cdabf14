from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from submissions.records.ledger import Ledger
from submissions.records.schema import Claim, EntryDetails, Failure, JudgeRequest, Withdrawal, now
from tests.helpers.support import made_up_result

KINDS = ("result", "request", "claim", "failure", "withdraw", "hide", "restore")
STEP = st.tuples(st.sampled_from(KINDS), st.sampled_from("abA"), st.integers(0, 3), st.sampled_from([0, 0, 0, 0, -5]))


def state(ledger):
    entries = {key: vars(entry) | {"jobs": list(map(vars, entry.jobs))} for key, entry in ledger.entries.items()}
    return repr((ledger.records, entries, list(map(vars, ledger.jobs.values()))))


def test_adding_records_gives_what_a_replay_gives_and_leaves_the_old_ledger_alone(starter):
    result, start = made_up_result(starter, "entry")[0].model_copy(update={"slices": {}}), now()

    @given(st.lists(STEP, max_size=12), st.integers(0, 12))
    def check(steps, cut):
        records = []
        for number, (kind, name, request, delay) in enumerate(steps):
            entry, request_id = EntryDetails(name=name), f"{request:032x}"
            record = {
                "result": result.model_copy(update={"entry": entry, "request_id": request_id}),
                "request": JudgeRequest(entry=entry, owner="local", benchmark="starter", detector={}),
                "claim": Claim(request_id=request_id, expires_at=start, machine="one", process=1),
                "failure": Failure(request_id=request_id, reason="It failed."),
            }.get(kind) or Withdrawal(name=name, by="local", action=kind)
            created_at = start + timedelta(seconds=number + delay)
            records.append(record.model_copy(update={"id": f"{number:032x}", "created_at": created_at}))
        old = Ledger(records[:cut])
        before = state(old)
        assert state(old.with_records(records[cut:])) == state(Ledger(records)) and state(old) == before

    check()
