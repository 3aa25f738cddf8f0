import gc
import threading

import pytest

from bao_kernels.native.workspace import Workspace


@pytest.mark.parametrize("count", [0, 2, 11])
def test_every_item_is_given_out_once(count):
    seen = []
    Workspace(threads=4).share(count, lambda _, items: seen.extend(items))
    assert sorted(seen) == list(range(count))


def test_an_error_on_another_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Workspace(threads=3).share(3, lambda thread, _: 1 / (thread - 2))


def test_threads_end_with_their_workspace():
    threads = []

    def use(workspace):
        workspace.share(
            3, lambda *_: threads.append((workspace.threads, threading.current_thread()))
        )

    use(Workspace(threads=3))
    gc.collect()
    others = {thread for _, thread in threads} - {threading.current_thread()}
    for thread in others:
        thread.join(60)
    assert [thread.is_alive() for thread in others] == [False, False]
