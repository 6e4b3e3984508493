"""The Mostra suite with one scenario of your own. It takes every flag of `mostra-conformance`.

python examples/own_scenario.py --host mostra-conformance-reference-host --only ours.
"""

import shlex
import sys

from conformance_kit import MOSTRA_SUITE, Host, expect, main, scenario


@scenario("ours.long-comment", ports={"submissions"}, needs={"payloads"})
async def long_comment(host: Host) -> None:
    """A comment of a thousand characters reaches our store whole."""
    comment = "0123456789" * 100
    await host.start()
    artifact = await host.publish("form")
    submission = await artifact.answered({"name": "Ada", "comment": comment})
    delivery = await host.delivery(submission)
    sent = (await artifact.results(submission)).get("answers")
    expect("stored-whole", delivery.answers, equals=sent, likely="the column is too narrow")


if __name__ == "__main__":
    main(MOSTRA_SUITE.extended(long_comment, command=f"python {shlex.quote(sys.argv[0])}"))
