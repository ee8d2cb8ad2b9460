"""`StudyContext`: an open record with the settings files of its study directory."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sessions.filesystem import write_atomic
from sessions.record import Record
from sessions.validation import MAX_TEXT_LENGTH
from station.errors import StationError
from station.settings.shipped import find_shipped_file, get_config_directory

if TYPE_CHECKING:
    from drivers.rig_settings import RigSettings
    from station.settings.protocol import Protocol
    from station.settings.study import StudySettings

_RIG_PATH_KEYS = ("manifest", "video", "producer")


def _read_rig(rig: Path | str) -> tuple["RigSettings", bytes]:
    from drivers.rig_settings import RigSettings
    from station.settings import yaml_loader

    file = find_shipped_file("rigs", rig)
    settings = yaml_loader.load_model(file, RigSettings)
    return settings, yaml_loader.read_with_absolute_paths(file, _RIG_PATH_KEYS)


def _adapt_protocol(text: bytes, rig: "RigSettings") -> bytes:
    """Return the shipped protocol for the lamps of `rig`, unless `text` is the user's own."""
    lit, ambient = (
        (get_config_directory() / "protocols" / f"{name}.yaml").read_bytes()
        for name in ("default", "ambient")
    )
    if text not in (lit, ambient):
        return text
    return lit if rig.has_lamps else ambient


class StudyContext:
    """Settings are read on first use, so a command that only lists the catalogue starts quickly."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.path = record.path

    @classmethod
    def create(
        cls, path: Path | str, rig: Path | str | None = None, protocol: Path | str = "default"
    ) -> Self:
        """Create a study. `rig` and `protocol` are files, or the names of shipped ones."""
        from station.settings import yaml_loader
        from station.settings.protocol import Protocol

        protocol_file = find_shipped_file("protocols", protocol)
        yaml_loader.load_model(protocol_file, Protocol)
        files = {
            "study.yaml": (get_config_directory() / "study.yaml").read_bytes(),
            "protocol.yaml": protocol_file.read_bytes(),
        }
        if rig is not None:
            rig_settings, files["rig.yaml"] = _read_rig(rig)
            if protocol == "default":
                files["protocol.yaml"] = _adapt_protocol(files["protocol.yaml"], rig_settings)
        for name, text in files.items():
            existing_file = Path(path, name)
            if (
                name != "study.yaml"
                and existing_file.is_file()
                and existing_file.read_bytes() != text
            ):
                raise StationError(
                    f"{path} holds a {name} already. Choose a new or empty directory."
                )
        context = cls(Record.create(path))
        for name, text in files.items():
            if not (context.path / name).exists():
                write_atomic(context.path / name, text)
        return context

    @classmethod
    def open(cls, path: Path | str, *, read_only: bool = False) -> Self:
        return cls(Record.open(path, read_only=read_only))

    def set_rig(self, rig: Path | str) -> None:
        """Replace rig.yaml, and keep its previous text in the audit log."""
        settings, text = _read_rig(rig)
        file = self.path / "rig.yaml"
        with self.record.lock_study("change of rig"):
            self.record.shots.check_simulated_flag(settings.simulated)
            if file.exists():
                previous_text = file.read_text(encoding="utf-8", errors="replace")
                self.record.audit_log.log_event(
                    "rig", detail=f"replaced:\n{previous_text}"[:MAX_TEXT_LENGTH]
                )
            write_atomic(file, text)
            protocol_file = self.path / "protocol.yaml"
            if self.record.shots.simulated is None and protocol_file.exists():  # No shot yet.
                write_atomic(protocol_file, _adapt_protocol(protocol_file.read_bytes(), settings))
        self.reload_settings()

    def reload_settings(self) -> None:
        """Read the settings files again. An invalid one raises, and changes nothing."""
        reloaded = StudyContext(self.record)
        self.settings, self.rig, self.protocol = reloaded.settings, reloaded.rig, reloaded.protocol

    def close(self) -> None:
        self.record.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def settings(self) -> "StudySettings":
        from station.settings import yaml_loader
        from station.settings.study import StudySettings

        file = self.path / "study.yaml"
        settings = yaml_loader.load_model(file, StudySettings) if file.exists() else StudySettings()
        if settings.models is None:
            return settings
        return settings.model_copy(update={"models": self.path / settings.models.expanduser()})

    @cached_property
    def rig(self) -> "RigSettings | None":
        from drivers.rig_settings import RigSettings
        from station.settings import yaml_loader

        file = self.path / "rig.yaml"
        return yaml_loader.load_model(file, RigSettings) if file.exists() else None

    @cached_property
    def protocol(self) -> "Protocol":
        from station.settings import yaml_loader
        from station.settings.protocol import Protocol

        file = self.path / "protocol.yaml"
        default = get_config_directory() / "protocols" / "default.yaml"
        return yaml_loader.load_model(file if file.exists() else default, Protocol)
