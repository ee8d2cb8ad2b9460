from tests.support.consent_machine import run_sequences


def test_consent_machine_seeded_sequences_keep_every_invariant():
    assert run_sequences(8, random_seed=0) >= 8
