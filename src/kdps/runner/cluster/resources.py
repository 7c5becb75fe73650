"""How many workers a cluster holds, and what each gets."""

import re
from collections.abc import Mapping, Sequence

from kdps.errors import KdpsError
from kdps.options.groups import Runtime

GPU_CORES = 2  # More would idle, and keep other users of the cluster from them.


def share_out(machines: Sequence[Mapping[str, float]], runtime: Runtime) -> tuple[int, dict[str, int]]:
    """The number of workers, by default one for each GPU or else each machine, and the resources of one."""
    if runtime.device not in ("auto", "cpu", "cuda", "mps"):
        raise KdpsError(
            f"Ray gives each worker its device, so --device {runtime.device} can't apply. "
            "Leave it out, and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    machines = [{**machine, "GPU": 0} if _is_apple(machine) else machine for machine in machines]
    gpus = int(sum(machine.get("GPU", 0) for machine in machines))
    on_gpus = runtime.device == "cuda" or (runtime.device == "auto" and gpus > 0)
    usable = [m for m in machines if m.get("CPU", 0) >= 1 and (m.get("GPU") or not on_gpus)]
    workers = runtime.workers or max(gpus if on_gpus else len(usable), 1)

    def room(cores: int) -> int:
        return int(sum(min(m["CPU"] // cores, m["GPU"] if on_gpus else workers) for m in usable))

    if room(1) < workers:
        needs = "a GPU and a core" if on_gpus else "a core"
        remedy = "Lower --workers" if room(1) else "Add machines that have them"
        if on_gpus:
            remedy += ", or use --device cpu"
        raise KdpsError(
            f"Each worker needs {needs}, and there is room for {room(1)}, not {workers}. {remedy}."
        )
    cores = max(n for n in range(1, int(max(m["CPU"] for m in usable)) + 1) if room(n) >= workers)
    if on_gpus:
        cores = min(cores, GPU_CORES)
    return workers, {"num_cpus": cores, "num_gpus": int(on_gpus)}


def _is_apple(machine: Mapping[str, float]) -> bool:
    """Whether its GPU is Apple silicon, such as M2-Pro, which all its workers share. Nvidia's M60 has two digits."""
    return any(re.match(r"accelerator_type:M\d(?!\d)", resource) for resource in machine)
