"""Each patch still applies to the installed Ray. test_local.py shows what they achieve together."""

import os
import pkgutil
from dataclasses import replace

import pytest
from ray._private.authentication.authentication_utils import is_token_auth_enabled

import paretosweep as ps
from paretosweep.executors.ray import patches

PATCHES = [*patches.LOCAL_START, *patches.LOCAL_SESSION, *patches.TUNE]


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.attribute)
def test_a_patch_applies_and_is_undone(patch):
    owner = pkgutil.resolve_name(patch.owner)
    original = getattr(owner, patch.attribute)
    with patches.applied([patch]):
        assert getattr(owner, patch.attribute) is patch.replacement
    assert getattr(owner, patch.attribute) is original


@pytest.mark.parametrize("moved", [{"attribute": "renamed"}, {"owner": "ray.no_such_module"}])
@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.attribute)
def test_without_a_patch_only_an_open_network_stops_the_sweep(patch, moved):
    try:
        with patches.applied([replace(patch, **moved)]):
            refusal = ""
    except ps.SweepError as error:
        refusal = str(error)
    assert (patch.reason in refusal) == patch.protects_network


def test_a_private_token_is_used_only_within_its_block(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "the cluster's")
    loader = pkgutil.resolve_name(patches.TOKEN_LOADER).instance()
    with patches.private_token():
        assert loader.get_raw_token() == os.environ["RAY_AUTH_TOKEN"] != "the cluster's"
        assert is_token_auth_enabled()
    assert loader.get_raw_token() == ("the cluster's" if is_token_auth_enabled() else "")
    loader.reset_cache()
