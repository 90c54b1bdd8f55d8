"""Posting a page's form as a browser without scripts would."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._open, self._blank = {}, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        self._blank |= tag == "template"
        if self._blank:
            return
        if tag == "input" and name and given.get("type") != "file":
            if given.get("type") != "checkbox":
                self.values.setdefault(name, []).append(given.get("value") or "")
            elif "checked" in given:
                self.values.setdefault(name, []).append(given.get("value", "on"))
        elif tag in ("select", "textarea"):
            self._open, self.values[name] = (tag, name), []
        elif tag == "option" and self._open:
            earlier = [] if "selected" in given else self.values[self._open[1]]
            self.values[self._open[1]] = earlier or [given["value"]]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = [data.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._blank &= tag != "template"
        if tag in ("select", "textarea"):
            self._open = None


def fields_of(response):
    """Each field's name, with the list of its values."""
    assert response.status_code == 200
    parser = _Fields()
    parser.feed(response.text)
    return parser.values


def faults_of(response):
    """Each error, by the id of the field that shows it."""
    return {fault.anchor: fault.message for fault in response.context["faults"]}
