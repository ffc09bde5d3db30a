from bench.serving.traffic import Client, mixed_traffic


def test_mixed_traffic_gets_no_wrong_answer_and_loses_none(tmp_path):
    outcome = mixed_traffic(tmp_path, seconds=8)
    assert outcome.faults == []
    assert set(outcome.actions) == {name for name in vars(Client) if name.startswith("ask")}
