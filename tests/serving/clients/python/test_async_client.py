"""A test that waits for the event loop on another thread hangs if the client blocks the loop."""

import asyncio
import gc
import inspect
import os
import threading

import numpy as np
import pytest

from widedeep import api
from widedeep.serving import AsyncClient, Client, ServingError, VersionStatus, WideDeepError
from widedeep.serving.clients.python import async_client

from ..doubling import save_model
from ..scripted_server import BUSY, failing


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def client_threads():
    return [one for one in threading.enumerate() if one.name.startswith("widedeep-client")]


def test_it_has_every_call_of_client():
    for name in (name for name in vars(Client) if not name.startswith("_")):
        call = getattr(AsyncClient, name)
        assert inspect.iscoroutinefunction(call)
        assert inspect.signature(call) == inspect.signature(getattr(Client, name))


@pytest.mark.slow
def test_many_calls_each_get_their_own_answer(tmp_path, caplog):
    async def main(address):
        async with AsyncClient(address, "m", timeout=60) as client:
            await client.wait_until_ready()
            assert await client.status() == [VersionStatus(1, "AVAILABLE", "")]
            assert (await client.schema()).features[0].name == "x"
            encoded = await client.encode({"x": np.arange(3)})
            assert (await client.predict(encoded))["y"].tolist() == [0, 2, 4]
            assert (await client.rank({"x": 4}, [{}, {"x": 5}]))["y"].tolist() == [8, 10]
            results = await asyncio.gather(*(client.predict({"x": x}) for x in range(150)))
            assert [result["y"].tolist() for result in results] == [[2 * x] for x in range(150)]
            with pytest.raises(WideDeepError, match=r"^Row 0, feature 'x'"):
                await client.predict({"x": "one"})
        await until(lambda: not client_threads())

    save_model(tmp_path / "1", "int64")
    with api.serve(model_base_path=tmp_path, model_name="m", port=0, rest_api_port=-1) as server:
        run(main(server.target))
        run(main(server.rest_url))
    assert "pool is full" not in caplog.text


def test_calls_are_under_way_together(scripted):
    meeting = threading.Barrier(6, timeout=30)
    scripted.script = [lambda context: meeting.wait()] * 6

    async def main():
        async with AsyncClient(scripted.target, "model", timeout=60) as client:
            return await asyncio.gather(*(client.predict({"x": 1}) for _ in range(6)))

    assert [result["kind"].tolist() for result in run(main())] == [["int64_list"]] * 6


def test_files_and_rows_are_read_off_the_loop(scripted):
    readers = []

    class Authority(os.PathLike):
        def __fspath__(self):
            readers.append(threading.current_thread())
            return __file__

    def rows():
        readers.append(threading.current_thread())
        yield {"x": 1}

    async def main():
        async with AsyncClient(scripted.target, "model", ca_file=Authority()):
            assert readers
        async with AsyncClient(scripted.target, "model") as client:
            assert len(await client.encode(rows())) == 1

    run(main())
    assert threading.current_thread() not in readers


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_the_server_sees_a_call_end_and_gets_no_more_of_it(scripted, ending):
    held, ended = threading.Event(), threading.Event()

    def hold(context):
        context.add_callback(ended.set)
        held.set()
        ended.wait(60)

    async def main():
        async with AsyncClient(scripted.target, "model", timeout=600, batch_size=1) as client:
            call = asyncio.create_task(client.predict({"x": [1, 2, 3]}))
            await until(held.is_set)
            if ending == "cancel":
                call.cancel()
                await until(ended.is_set)
                assert call.cancelled()
                assert len((await client.predict({"x": 1}))["kind"]) == 1
            else:
                await client.close()
                await until(ended.is_set)
                for refused in (call, client.schema()):
                    with pytest.raises(ServingError, match=r"^CANCELLED"):
                        await refused
        await until(lambda: not client_threads())

    scripted.script = [hold]
    run(main())
    assert scripted.batch_sizes() == ([1, 1] if ending == "cancel" else [1])


def test_a_cancelled_call_is_not_retried(scripted):
    scripted.script = [failing("UNAVAILABLE")] * 1000

    async def main():
        async with AsyncClient(scripted.target, "model", timeout=600, retries=1000) as client:
            call = asyncio.create_task(client.predict({"x": 1}))
            await until(scripted.batch_sizes)
            call.cancel()
            await asyncio.wait([call])
        await until(lambda: not client_threads())

    run(main())
    assert len(scripted.script) > 990


def test_bad_options_are_refused():
    async def main():
        async with AsyncClient("127.0.0.1:1", "model", batch_size=0):
            pass

    with pytest.raises(WideDeepError, match="batch_size=0"):
        run(main())
    with pytest.raises(TypeError, match="batchsize"):
        AsyncClient("127.0.0.1:1", "model", batchsize=1)


def test_calls_beyond_the_limit_wait_and_can_be_cancelled_unsent(scripted, monkeypatch):
    monkeypatch.setattr(async_client, "MAX_CALLS", 2)
    release = threading.Event()
    scripted.script = [lambda context: release.wait(60)] * 2

    async def main():
        gc.collect()
        await until(lambda: not client_threads())  # those of earlier tests
        client = AsyncClient(scripted.target, "model", timeout=60)
        calls = [asyncio.create_task(client.predict([{"x": 1}] * rows)) for rows in (1, 2, 3, 4)]
        await until(lambda: len(scripted.batch_sizes()) == 2)
        assert len(client_threads()) == 2
        calls[2].cancel()
        await asyncio.wait([calls[2]])
        release.set()
        await asyncio.wait(calls)

    run(main())
    assert sorted(scripted.batch_sizes()) == [1, 2, 4]
    gc.collect()
    run(until(lambda: not client_threads()))  # though the client was never closed


def test_a_busy_server_is_asked_again_whatever_the_retries(scripted):
    async def predict():
        async with AsyncClient(scripted.target, "model", retries=0) as client:
            return await client.predict({"x": 1})

    scripted.script = [BUSY] * 4
    assert run(predict())["kind"] == ["int64_list"]
    assert scripted.batch_sizes() == [1] * 5
