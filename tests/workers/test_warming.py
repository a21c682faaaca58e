"""A first start, with the kernel's compile held up by its lock."""

from filelock import FileLock

from fitd_workers.trainers.gradient.engines.cpu import compiling, steps
from fitd_workers.trainers.gradient.loop import warm_up
from tests.service import Service, eventually, is_running
from tests.workers.samples import table


def test_an_exact_job_does_not_wait_for_the_first_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernel"))
    assert compiling.awaits_caching(steps.train_steps)
    with FileLock(compiling._cache_folder() / "compiling.lock"), Service(tmp_path, "--workers", "1") as service:
        job = service.submit(service.upload(table(50)), "y", model={"type": "linear_regression"})
        assert service.wait(job, 60)["status"] == "succeeded"
        (compiler,) = [one for one in service.processes() if "fitd_workers.runner.warming" in one.cmdline()]
        compiler.parent().kill()
        eventually(lambda: not is_running(compiler))


def test_a_compiled_kernel_is_found_in_its_cache():
    warm_up()
    assert not compiling.awaits_caching(steps.train_steps)
    assert not compiling.awaits_caching(steps.predict)
