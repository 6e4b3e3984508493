"""Whatever a target says, a parser finds the same structure as when it says a plain word."""

import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from conformance_kit.engine.events import ScenarioJudged
from conformance_kit.reports import github, html, junit, markdown
from tests.reports.samples import report_saying, tell

PIECES = [
    *"\x00\x07\x1b\r\n\t\x85\u2028\u202e\ud800\ufffe\uffff\U0001f600é `<>&\"'|\\*_%",
    *("```", "\n```\n", "\n\n# ", "]]>", "<!--", "</pre>", "</title>", "<script>alert(1)</script>"),
    *("![x](https://example.com)", "@someone", "\n::error::x", "##[error]", "%0A::stop-commands::x"),
    *("{{ 7 * 7 }}", "[[ATTACHMENT|/etc/passwd]]"),
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(min_size=1, max_size=3), min_size=1, max_size=8).map(
    "".join
)
EVERYTHING = "".join(PIECES)


def assert_inert(output):
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e\ud800-\udfff]", output)


@given(hostile)
@example(EVERYTHING)
def test_junit(text):
    def shape(said):
        output = junit.render(report_saying(said))
        assert_inert(output)
        assert "[[ATTACHMENT|" not in "".join(ElementTree.fromstring(output.encode()).itertext())
        return [(element.tag, list(element.attrib)) for element in ElementTree.fromstring(output).iter()]

    assert shape(text) == shape("word")


@given(hostile)
@example(EVERYTHING)
def test_markdown(text):
    def outside_code(said):
        output = markdown.render(report_saying(said))
        assert_inert(output)
        blocks = MarkdownIt().enable("table").parse(output)
        tokens = [token for block in blocks for token in block.children or [block]]
        return [(it.type, "" if it.type in ("fence", "code_inline") else it.content) for it in tokens]

    assert outside_code(text) == outside_code("word")


@given(hostile)
@example(EVERYTHING)
def test_workflow_commands(text):
    stream = io.StringIO()
    tell(github.listener(stream, None, None), report_saying(text))
    assert_inert(stream.getvalue())
    levels = [re.fullmatch(r"::(\w+) title=[^:,]*::.*", line)[1] for line in stream.getvalue().splitlines()]
    assert levels == ["error", "error", "error", "warning", "notice"]
    assert "##[" not in stream.getvalue()
    # The runner prints a message after it has decoded it.
    assert not re.search(r"%0A\s*::", stream.getvalue())


class Tags(HTMLParser):
    def __init__(self, said):
        super().__init__()
        self.found = []
        page, report = html.Page(), report_saying(said)
        for outcome in report.outcomes:
            page.add(ScenarioJudged(outcome))
        assert_inert(output := page.render(report))
        self.feed(output)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, attributes))


@settings(max_examples=25)
@given(hostile)
@example(EVERYTHING)
def test_html(text):
    assert Tags(text).found == Tags("word").found
