"""A host whose shell and artifacts are always on two sites, so that every frame is in worker mode."""

from conformance_kit import serve_harness
from reference_host import Ports, Shim, Store


class TwoSites(Ports):
    async def external_base(self, request):
        return {"origin": request["local"].replace("127.0.0.1", f"{request['listener']}.localhost")}


serve_harness(Shim("two-sites", "1", TwoSites(Store(), ["addressing"]), scripted=False))
