import pytest

from fleetmetrics import fleet

pytestmark = pytest.mark.frameworks


def test_a_shard_serves_as_a_sampler(monkeypatch):
    data = pytest.importorskip("torch.utils.data")
    batches = []
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "3")
        loader = data.DataLoader(list(range(100, 107)), batch_size=2, sampler=fleet.shard(7))
        batches.append([batch.tolist() for batch in loader])
        assert len(loader) == len(batches[-1])
    assert batches == [[[100, 103], [106]], [[101, 104]], [[102, 105]]]
