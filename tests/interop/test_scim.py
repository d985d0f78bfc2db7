"""scim2-tester, with the credential that an administrator makes for a directory."""

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_scim2_tester_finds_no_fault(server, seed):
    server.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})
    made = server.call("POST", "/v1/clients/acme/scim-tokens", json={})
    headers = {"Authorization": f"Bearer {made['token']}"}
    with httpx2.Client(base_url=made["url"], headers=headers, trust_env=False) as http:
        results = check_server(SyncSCIMClient(http), seed=seed)
    faults = [f"{it.status.name} {it.title}: {it.reason}" for it in results if it.status != Status.SUCCESS]
    assert not faults, "\n".join(faults)
    assert len(results) > 100
