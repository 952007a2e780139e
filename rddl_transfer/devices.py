"""The option --device."""

from rddl_transfer.errors import InputError


def check_device(device: str, *, is_remote: bool = False) -> None:
    """A remote worker's GPUs cannot be seen from here."""
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"the device must be cpu, cuda or cuda:N, found '{device}'")
    if kind == "cuda" and not is_remote:
        import torch

        if torch.cuda.device_count() <= int(index or 0):
            raise InputError(f"--device {device}: this build of torch finds no such GPU")
