from tests.mostra.running import HERE, judge, python, reasons


def test_a_page_is_loaded_in_worker_mode_too():
    assert reasons(judge(python(HERE / "two_sites.py"), "--only", "home.authoring-removed")) == {}
