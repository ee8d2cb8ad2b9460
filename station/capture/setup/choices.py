"""The devices that setup offers. Each takes its settings from one section of a shipped rig."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Role = Literal["thermal", "visible", "lights"]
ROLES: tuple[Role, ...] = ("thermal", "visible", "lights")

_GENICAM = ("gige", "genicam")
_SERIAL = ("serial port",)


@dataclass(frozen=True)
class DeviceChoice:
    name: str
    label: str
    preset: str | None = None
    """The shipped rig that has this device. None for the device of the study's own rig.yaml."""
    kinds: tuple[str, ...] = ()
    """The kinds of discovered device that it can be attached to. Empty if it needs none."""


CURRENT_CHOICE_NAME = "current"

CHOICES: Mapping[Role, tuple[DeviceChoice, ...]] = {
    "thermal": (
        DeviceChoice("simulated", "Simulated", "simulated"),
        DeviceChoice("flir-a35", "FLIR A35 or A65", "flir-a35", _GENICAM),
        DeviceChoice("flir-a315", "FLIR A315 or A615", "flir-a315", _GENICAM),
        DeviceChoice("flir-a70", "FLIR A50 or A70", "flir-a70", _GENICAM),
        DeviceChoice("boson", "FLIR Boson", "boson", ("uvc",)),
        DeviceChoice("purethermal", "Lepton on PureThermal", "purethermal", ("uvc",)),
        DeviceChoice("topdon-tc001", "Topdon TC001 or InfiRay P2 Pro", "topdon-tc001", ("uvc",)),
        DeviceChoice("frame-grabber", "Camera on a frame grabber", "frame-grabber", ("genicam",)),
    ),
    "visible": (
        DeviceChoice("simulated", "Simulated", "simulated"),
        DeviceChoice("webcam", "Webcam", "webcam", ("uvc",)),
        DeviceChoice("genicam", "GenICam camera", "flir-a35", _GENICAM),
        DeviceChoice("dslr", "Tethered DSLR", "flir-a315", ("dslr",)),
    ),
    "lights": (
        DeviceChoice("simulated", "Simulated", "simulated"),
        DeviceChoice("none", "No lamps (room light)", "webcam"),
        DeviceChoice("manual", "Switched by hand", "frame-grabber"),
        DeviceChoice("enttec", "Enttec DMX USB Pro", "flir-a35", _SERIAL),
        DeviceChoice("modbus", "Modbus relays", "flir-a70", _SERIAL),
        DeviceChoice("numato", "Numato USB relays", "boson", _SERIAL),
        DeviceChoice("lcus", "LCUS (CH340) USB relays", "purethermal", _SERIAL),
    ),
}
