"""Selecting the device to compute on."""

from restabench.errors import RestabenchError, format_suggestion

DEVICES = ("auto", "cpu", "cuda", "mps")


def select_device(requested: str) -> str:
    """Return the `requested` device if it is available. `auto` prefers CUDA, then MPS."""
    import torch

    if requested not in DEVICES:
        hint = format_suggestion(requested, DEVICES)
        raise RestabenchError(f"unknown device {requested!r}. {hint}")
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if requested == "auto":
        return next(device for device, is_available in availability.items() if is_available)
    if not availability[requested]:
        raise RestabenchError(
            f"PyTorch {torch.__version__} finds no {requested} device. Use the device 'auto' or "
            "'cpu', or install a build of PyTorch for your GPU."
        )
    return requested
