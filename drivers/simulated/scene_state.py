"""The contents of the scene at one time, with their poses."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from drivers.interfaces import LAMPS
from drivers.settings import Optics
from drivers.simulated.geometry import Pose
from drivers.simulated.person import Face, create_rng, generate_appearance
from drivers.simulated.props import Target


class Fault(StrEnum):
    BLINK = "blink"
    LEAN = "lean"
    TURNED = "turned"
    MOTION = "motion"
    NO_SMILE = "no-smile"
    SMILE = "smile"
    GLASSES = "glasses"
    COLD_FACE = "cold-face"
    HAND = "hand"
    MASK = "mask"
    HAIR_OVER_EYES = "hair-over-eyes"
    PHOTOGRAPH = "photograph"
    WARM_SCREEN = "warm-screen"
    SECOND_PERSON = "second-person"
    EMPTY_CHAIR = "empty-chair"
    WRONG_PERSON = "wrong-person"
    DEAD_LAMP = "dead-lamp"
    BUMPED_CAMERA = "bumped-camera"
    DEFOCUS = "defocus"
    OVEREXPOSED = "overexposed"
    UNDEREXPOSED = "underexposed"
    GHOST = "ghost"
    RADIATOR = "radiator"
    MUG = "mug"
    MONITOR = "monitor"


RIG_FAULTS = frozenset(
    {Fault.DEAD_LAMP, Fault.BUMPED_CAMERA, Fault.DEFOCUS, Fault.OVEREXPOSED, Fault.UNDEREXPOSED}
    | {Fault.GHOST, Fault.RADIATOR, Fault.MUG, Fault.MONITOR}
)
"""Faults that persist after the subject leaves."""
OCCLUSION_FAULTS = (Fault.HAIR_OVER_EYES, Fault.MASK, Fault.HAND)
"""From back to front."""
PRESENTATION_FAULTS = frozenset({Fault.PHOTOGRAPH, Fault.WARM_SCREEN})
"""A portrait of the subject replaces them, held by someone else."""

SWAY_MM_PER_S = 260.0
_SWAY_MM = 26.0
_NECK_MM = (0.0, 95.0, 65.0)
"""The centre of the head's rotation."""


@dataclass(frozen=True)
class PosedSubject:
    face: Face
    head: Pose
    body: Pose


@dataclass(frozen=True)
class SceneState:
    seed: int
    optics: Optics
    subject: str | None = None
    week: int = 1
    condition: str = "FA-LM"
    take: int = 0
    """The number of earlier prompts for this condition. Each changes the pose slightly."""
    lean_m: float = 0.0
    """Towards the cameras."""
    faults: frozenset[Fault] = frozenset()
    dead_lamp: str = "left"
    """The lamp that `Fault.DEAD_LAMP` affects."""
    target: tuple[Target, Pose] | None = None

    @property
    def chair_mm(self) -> tuple[float, float, float]:
        """The nominal position of the eyes: midway between the cameras, head centred."""
        x, y, _ = self.optics.visible_offset_m
        return 500 * x, 500 * y - 25, 1000 * self.optics.subject_distance_m

    def list_posed_subjects(self) -> list[PosedSubject]:
        """List the people from back to front, so that the subject is last."""
        if self.subject is None or Fault.EMPTY_CHAIR in self.faults:
            return []
        if Fault.SECOND_PERSON not in self.faults:
            return [self._pose_subject()]
        onlooker = generate_appearance(self.seed, f"friend of {self.subject}", self.week)
        # The onlooker stands on the side that both cameras see.
        x, y, z = self.chair_mm
        pose = Pose((x - 215 + onlooker.x_mm / 2, y - 45, z + 300), roll_deg=onlooker.roll_deg)
        return [PosedSubject(Face(onlooker), pose, pose), self._pose_subject()]

    def pose_holder(self, portrait: PosedSubject) -> PosedSubject:
        """Pose the person who holds the subject's portrait in front of their own face."""
        appearance = generate_appearance(self.seed, f"holder for {self.subject}", self.week)
        x, y, z = portrait.head.position_mm
        pose = Pose((x + appearance.x_mm, y, z + 130), roll_deg=appearance.roll_deg)
        return PosedSubject(Face(appearance), pose, pose)

    def _pose_subject(self) -> PosedSubject:
        faults = self.faults
        person_id = (
            f"stranger for {self.subject}" if Fault.WRONG_PERSON in faults else str(self.subject)
        )
        appearance = generate_appearance(self.seed, person_id, self.week)
        face = Face(
            appearance,
            smiling=Fault.SMILE in faults
            or (self.condition.startswith("FB") and Fault.NO_SMILE not in faults),
            eyes_closed=Fault.BLINK in faults,
            glasses=Fault.GLASSES in faults,
            cold=Fault.COLD_FACE in faults,
        )
        side = 1 if appearance.x_mm > 0 else -1
        seat_mm = np.add(
            self.chair_mm, (appearance.x_mm, appearance.y_mm, appearance.z_mm - 1000 * self.lean_m)
        )
        tilt_deg = 0.0
        if Fault.LEAN in faults:
            seat_mm += (side * 165, 30, -120)
            tilt_deg = side * 18.0
        body = Pose(tuple(seat_mm.tolist()), roll_deg=tilt_deg + appearance.roll_deg / 2)

        jitter = create_rng("fidget", appearance.key, self.condition, self.take).standard_normal(6)
        yaw, pitch, roll = (jitter[:3].clip(-2, 2) * (1.6, 1.7, 0.8)).tolist()
        head = Pose(
            yaw_deg=yaw + (side * 28 if Fault.TURNED in faults else appearance.yaw_deg),
            pitch_deg=appearance.pitch_deg + pitch,
            roll_deg=appearance.roll_deg + roll + tilt_deg,
        )
        position = (
            body.transform_to_world(_NECK_MM)
            - head.transform_to_world(_NECK_MM)
            + jitter[3:] * (1, 1, 3)
        )
        return PosedSubject(face, replace(head, position_mm=tuple(position.tolist())), body)

    def get_lamp_output(self, levels: tuple[float, ...]) -> tuple[float, ...]:
        """Return the light output for the commanded `levels`."""
        dead_lamp = self.dead_lamp if Fault.DEAD_LAMP in self.faults else None
        return tuple(
            0.0 if lamp == dead_lamp else level for lamp, level in zip(LAMPS, levels, strict=True)
        )

    def get_sway_mm(self, time_s: float) -> float:
        """Return the rightward offset of a swaying subject: a triangle wave of `time_s`."""
        if Fault.MOTION not in self.faults:
            return 0.0
        return abs((time_s * SWAY_MM_PER_S) % (4 * _SWAY_MM) - 2 * _SWAY_MM) - _SWAY_MM

    def get_target_pose(self, view: int) -> Pose:
        """Return the target's pose for `view`. Distance, offset and tilt vary with it."""
        x, y, z = self.chair_mm
        dx, dy, yaw, pitch, roll = create_rng("target", self.seed, view).uniform(-1, 1, 5).tolist()
        depth = z * (1.0, 0.86, 1.16, 0.93, 1.08)[view % 5]
        spread_mm = depth - 0.65 * z
        position = (x + 0.24 * spread_mm * dx, y + 25 + 0.24 * spread_mm * dy, depth)
        return Pose(position, 20 * yaw, 20 * pitch, 10 * roll)
