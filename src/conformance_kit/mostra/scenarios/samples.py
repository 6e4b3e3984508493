"""Values that several scenarios send."""

ONCE = {"policy": "once"}
ONCE_PER_VIEWER = {"policy": "once", "scope": "per-viewer"}
EPOCHS = {"policy": "epochs"}
NO_SUBMISSIONS = {"policy": "none"}

ADA = {"ref": "ada@example.com", "name": "Ada"}
GRACE = {"ref": "grace@example.com", "name": "Grace"}
ALAN = {"ref": "alan@example.com", "name": "Alan"}
