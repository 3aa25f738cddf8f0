import json
from dataclasses import asdict

import numpy as np
import pytest

from bao_kernels.errors import BaofieldError, InputError, NoiseCollapseError
from bao_service.api.draws import ChainSet
from bao_service.executors.local import LocalExecutor
from bao_service.jobs import sampling
from bao_service.jobs.convergence import StoppingRule, summarise_all
from bao_service.jobs.job import Runtime
from bao_service.jobs.lifecycle import prepare_job, run_job
from bao_service.jobs.pool import Layout
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.stop import StopRequest
from bao_service.jobs.worker import Assignment, work
from bao_service.store.chain import BLOCK_ROWS, ChainFolder, ChainWriter
from bao_service.store.formats import DamagedError, encode_record


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture
def first_chain_ahead(toy, monkeypatch):
    """Put off each decision until chain 0 has gone as far as it can."""
    decide, chain = sampling._Coordinator._stops_at_pending_round, toy.chain(0)

    def decide_late(coordinator):
        toy.wait_until(lambda: chain.committed() == coordinator._rounds.horizon or chain.failure())
        return decide(coordinator)

    monkeypatch.setenv("TOY_DELAY_1", "0.01")
    monkeypatch.setattr(sampling._Coordinator, "_stops_at_pending_round", decide_late)


def test_a_chain_that_runs_ahead_changes_nothing(toy, first_chain_ahead):
    toy.run(snapshot_every=3)

    toy.assert_as_uninterrupted(snapshot_every=3)
    tree = toy.tree()
    assert ChainFolder(toy.folder, 0).committed() > toy.module.WARMUP + tree["posterior"].draw.size
    assert tree["sample_stats/diverging"].dtype == bool
    assert tree["warmup_sample_stats/acceptance_rate"].dims == ("chain", "draw")
    assert json.loads(toy.folder.result_file.read_text())["undefined"] is None


@pytest.mark.parametrize("cores", [1, 2])
def test_chains_that_outnumber_cores_take_turns(toy, cores):
    toy.run(cores, chains=3)

    toy.assert_as_uninterrupted(chains=3)
    assert len(list(toy.folder.path.glob("logs/*"))) == cores


def test_raising_the_limits_extends_a_job_as_if_they_had_always_been_higher(toy):
    for limits in {"max_draws": 15}, {"max_draws": 500}, {"target_ess": 120}:
        toy.run(snapshot_every=4, **limits)
        toy.assert_as_uninterrupted(snapshot_every=4, **limits)


def test_long_chains_span_blocks_and_keep_few_checkpoints(toy):
    settings = {"round_draws": BLOCK_ROWS - toy.module.WARMUP, "target_ess": 1e6, "max_draws": 7500}
    toy.run(**settings)

    toy.assert_as_uninterrupted(**settings)
    assert len(ChainFolder(toy.folder, 0).checkpoints()) <= 6


def test_antithetic_chains_make_at_least_as_many_draws_as_the_target_ess(toy):
    toy.run(correlation=-0.4, target_ess=200)
    beta = toy.tree()["posterior/beta"].values

    earlier = summarise_all({"beta": beta[:, :-10]})
    assert StoppingRule(("beta",), 200).met(earlier)
    assert beta.size == 200


def test_a_finished_job_is_not_run_again(toy):
    first, second = toy.run(), toy.run()

    assert second["parameters"] == first["parameters"]
    assert second["cost"] == first["cost"]
    assert len(list(toy.folder.path.glob("runs/*"))) == 2


def test_changes_are_refused_but_a_moved_input_is_not(toy):
    toy.run(max_draws=20)
    with pytest.raises(InputError, match="seed = 0, not 1"):
        toy.run(max_draws=20, seed=1)
    with pytest.raises(InputError, match="max_draws = 20, which can be raised but not lowered"):
        toy.run(max_draws=10)

    toy.centre = toy.centre.rename(toy.centre.with_name("moved.txt"))
    toy.run(max_draws=20)

    toy.centre.write_text("1.5")
    with pytest.raises(InputError, match="a different file as centre"):
        toy.run(max_draws=20)
    assert toy.folder.result()


@pytest.mark.parametrize("resource", ["disk", "memory"])
def test_a_job_that_cannot_fit_leaves_no_folder(toy, resource):
    with pytest.raises(InputError, match=resource):
        toy.run(**{f"{resource}_bytes": 10**18})
    assert not toy.folder.path.exists()


def test_a_folder_of_other_files_is_refused(toy):
    toy.folder.path.mkdir()
    (toy.folder.path / "thesis.tex").touch()
    with pytest.raises(InputError, match="neither empty nor a job folder"):
        toy.run()


def test_damage_is_reported_and_regenerated(toy):
    settings = {"snapshot_every": 5, "chains": 3}
    toy.run(**settings)
    draws = toy.tree()["posterior"].draw.size
    first, second, third = (ChainFolder(toy.folder, index) for index in range(3))
    deciding = toy.module.WARMUP + draws
    flip_a_bit(first.checkpoint_file(deciding))
    second.checkpoint_file(deciding).write_bytes(b"")
    third.snapshot_file("field", draws // 5 - 1, ndim=3).unlink()
    flip_a_bit(toy.folder.prepared_file)
    flip_a_bit(toy.folder.zarr_path / "posterior/beta/c/0/0")
    (toy.folder.zarr_path / "warmup_posterior/beta/c/1/0").unlink()

    toy.run(**settings)

    toy.assert_as_uninterrupted(**settings)
    assert sum("damaged" in note for note in toy.notes) == 6


@pytest.mark.parametrize("victim", ["checkpoint", "chunk"])
def test_damage_to_a_running_job_is_reported_and_regenerated(toy, monkeypatch, victim):
    record, damaged = sampling._Coordinator._record_rounds, []

    def record_and_damage(coordinator):
        record(coordinator)
        if coordinator._rounds.pending == 37 and not damaged:
            chunk = toy.folder.zarr_path / "warmup_posterior/beta/c/0/0"
            damaged.append(chunk if victim == "chunk" else toy.chain(0).checkpoint_file(37))
            toy.wait_until(damaged[0].exists)
            flip_a_bit(damaged[0])

    monkeypatch.setattr(sampling._Coordinator, "_record_rounds", record_and_damage)
    toy.run()

    toy.assert_as_uninterrupted()
    assert any(str(damaged[0]) in note for note in toy.notes)


def test_a_worker_whose_run_ends_while_it_builds_a_chain_writes_nothing(toy, monkeypatch, tmp_path):
    toy.run(max_draws=10)
    toy.folder.rounds_file.write_bytes(encode_record(asdict(Rounds(7, 10, 500, pending=17))))
    turns, make = tmp_path / "turns", toy.module.chain_source(toy.folder, 1)
    turns.mkdir()

    def make_after_takeover(index):
        turns.rename(tmp_path / "revoked")
        return make(index)

    monkeypatch.setattr(toy.module, "chain_source", lambda *_: make_after_takeover)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assignment = Assignment(str(toy.folder.path), str(turns), "toy_job:chain_source", 0, 2, 1, None)
    work(assignment, StopRequest())

    assert not turns.exists()
    assert toy.chain(0).committed() == 17


def test_a_stale_worker_that_seizes_a_chain_does_not_stop_its_repair(toy, monkeypatch):
    toy.run(max_draws=20)
    flip_a_bit(toy.chain(0).checkpoint_file(toy.module.WARMUP + 20))
    repair, seized = ChainWriter.repair, []

    def repair_after_a_seizure(writer, required):
        if not seized:
            seized.append(ChainWriter(writer.folder))
        return repair(writer, required)

    monkeypatch.setattr(ChainWriter, "repair", repair_after_a_seizure)
    toy.run(max_draws=20)
    toy.assert_as_uninterrupted(max_draws=20)


def test_no_draws_are_served_until_every_chain_has_some(toy, tmp_path):
    endless = tmp_path / "endless"
    environment = {"TOY_ENDLESS_AT": "18", "TOY_ENDLESS_FILE": str(endless)}
    toy.start("--threads", "1", environment=environment)
    toy.wait_until(endless.exists)

    assert sorted(toy.chain(index).committed() >= 17 for index in range(2)) == [False, True]
    assert ChainSet(toy.folder).read(0, None, ()).trace == {}


def test_a_lost_identity_is_named_as_damage(toy):
    toy.run(max_draws=10)
    toy.folder.identity_file.unlink()
    with pytest.raises(DamagedError, match=r"job\.json"):
        toy.run(max_draws=10)


def test_a_prepared_job_runs_later(toy, runtime):
    prepare_job(toy.spec(max_draws=10), toy.folder.path, runtime)
    assert toy.folder.prepared_file.exists()
    assert not toy.folder.runs()

    toy.run(max_draws=10)
    assert not any("again" in note for note in toy.notes)


def test_each_chain_has_its_own_progress(toy):
    toy.run()
    progress, beta = toy.folder.status()["progress"], toy.tree()["posterior/beta"].values

    assert progress["parameters"]["beta"]["mean"] == pytest.approx(beta.mean())
    for task, draws in zip(progress["tasks"], beta, strict=True):
        assert (task["phase"], task["draws"], task["seconds_left"]) == ("finished", len(draws), 0)
        assert task["parameters"]["beta"]["mean"] == pytest.approx(draws.mean())
        assert 0 < task["figures"]["acceptance_rate"] < 1


def test_long_chains_are_judged_rarely_but_within_two_percent_of_any_length():
    schedules = (Rounds(7, 10, 10**5 + 3, pending) for pending in range(17, 10**5 + 8, 10))
    judged = np.array([rounds.pending - 7 for rounds in schedules if rounds.judged])

    assert judged[:128].tolist() == list(range(10, 1290, 10))
    assert max(judged[128:] / judged[127:-1]) < 1.02
    assert len(judged) < 600
    assert Rounds(7, 10, 10**5 + 13, 10**5 + 20).judged


def test_a_worker_that_is_always_killed_stops_the_job(toy):
    class Deadly(LocalExecutor):
        def start(self, arguments, threads, log):
            worker = super().start(arguments, threads, log)
            worker.kill()
            return worker

    with pytest.raises(BaofieldError, match="10 times without progress: killed by signal 9"):
        run_job(toy.spec(), toy.folder.path, Runtime(Deadly(), toy.notes))


def test_a_chain_with_no_intact_checkpoint_is_kept_and_refused(toy):
    toy.run()
    chain = ChainFolder(toy.folder, 1)
    checkpoints = chain.checkpoints()
    for iteration in checkpoints:
        flip_a_bit(chain.checkpoint_file(iteration))

    with pytest.raises(DamagedError, match=f"delete {chain.path}"):
        toy.run()
    assert chain.checkpoints() == checkpoints

    chain.path.rename(toy.centre.with_name("deleted"))
    toy.run()
    toy.assert_as_uninterrupted()
    assert any("starts again" in note for note in toy.notes)


def test_a_collapse_counts_only_once_its_round_is_needed(toy, first_chain_ahead):
    collapse_at = toy.expected()[0].shape[1] + 1
    toy.run(collapse_at=collapse_at)
    assert ChainFolder(toy.folder, 0).failure()
    toy.assert_as_uninterrupted()

    for _ in range(2):
        with pytest.raises(NoiseCollapseError, match="The noise collapsed"):
            toy.run(collapse_at=collapse_at, target_ess=200)
        assert not toy.folder.result_file.exists()
        assert not toy.folder.zarr_path.exists()
        assert '"sd"' not in toy.folder.status_file.read_text()


def test_a_chain_that_always_crashes_stops_the_job_and_says_why(toy):
    with pytest.raises(BaofieldError, match="3 times without progress: RuntimeError: a bug"):
        toy.run(chains=1, crash_at=3)
    assert toy.folder.status()["state"] == "failed"


@pytest.mark.parametrize(
    ("chains", "cores", "memory", "workers", "threads"),
    [(2, 8, 100, 2, 4), (3, 8, 100, 3, 2), (5, 2, 100, 2, 1), (4, 8, 25, 2, 4), (2, 2, 5, 1, 2)],
)
def test_workers_share_cores_and_memory(chains, cores, memory, workers, threads):
    class Machine:
        remote_threads = None

        def available_memory(self):
            return memory

    Machine.cores = cores
    assert Layout.fit(chains, 10, Machine()) == Layout(chains, workers, threads)


@pytest.mark.parametrize(
    ("ess", "r_hat", "met"),
    [(100, 1.049, True), (99, 1, False), (500, 1.05, False), (None, None, False)],
)
def test_stopping_needs_both_ess_and_r_hat(ess, r_hat, met):
    assert StoppingRule(("beta",), 100).met({"beta": {"ess": ess, "r_hat": r_hat}}) == met
