"""`parl.utils.machine_info`. It contacts nothing."""

import socket

import paddle
import psutil

__all__ = ["get_gpu_count", "get_ip_address", "is_gpu_available"]


def get_gpu_count() -> int:
    return paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0


def is_gpu_available() -> bool:
    return get_gpu_count() > 0


def get_ip_address() -> str:
    """The first IPv4 address of this machine's interfaces other than the loopback's, if it has one."""
    found = [each.address for own in psutil.net_if_addrs().values() for each in own if each.family == socket.AF_INET]
    return next((address for address in found if not address.startswith("127.")), "127.0.0.1")
