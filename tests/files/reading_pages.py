"""Reads a report as its reader does: from the file, or in Chromium at some width."""

import re
from html.parser import HTMLParser
from pathlib import Path

#: Checks the layout, and takes out whatever is not drawn, but for what lies behind a summary.
_AS_DRAWN = """
const root = document.documentElement, box = (each) => each.getBoundingClientRect(), faults = [];
if (root.scrollWidth > arguments[0]) faults.push("the page is wider than the screen");
if (box(document.querySelector("#verdict")).bottom > innerHeight) faults.push("the verdict is off the screen");
for (const each of document.querySelectorAll("figure svg"))
  if (box(each).width < 300 || box(each).right > arguments[0]) faults.push("a chart does not fit");
for (const each of document.querySelectorAll("section > .scroll tbody tr:first-child"))
  if (box(each.cells[Math.min(2, each.cells.length - 1)]).right > arguments[0]) faults.push(each.innerText);
for (const link of document.querySelectorAll("nav a")) {
  link.click();
  const target = box(document.querySelector(":target"));
  if (target.top < -1 || target.top > innerHeight - 10) faults.push(`${link.text} leads off the screen`);
}
for (const each of document.querySelectorAll("details")) each.open = true;
for (const each of document.querySelectorAll("td, small, p, a")) if (!each.checkVisibility()) each.remove();
return [faults, document.body.outerHTML];
"""


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        pieces = (each if isinstance(each, str) else f" {each.text} " for each in self.children)
        return re.sub(r"[ \n]+", " ", "".join(pieces)).strip()

    def all(self, tag, kind=None):
        found = []
        for child in (each for each in self.children if isinstance(each, Element)):
            if child.tag == tag and (kind is None or kind in child.attributes.get("class", "").split()):
                found.append(child)
            found += child.all(tag, kind)
        return found


class Report(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self._open = [Element("", ())]
        self.feed(text)
        self.root = self._open[0]

    def handle_starttag(self, tag, attributes):
        self._open[-1].children.append(element := Element(tag, attributes))
        self._open += [element] * (tag != "meta")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        self._open[-1].children.append(data)

    @property
    def banner(self):
        return self.root.all("div", "banner")[0]

    @property
    def tone(self):
        return self.banner.attributes["class"].removeprefix("banner").strip()

    @property
    def cautions(self):
        return " ".join(each.text for each in self.root.all("p", "caution"))

    @property
    def sections(self):
        return {each.all("h2")[0].text: each for each in self.root.all("section")}

    @property
    def cards(self):
        return {each.all("span")[0].text: each for each in self.root.all("article")}

    def value_and_trivial(self, name):
        card = self.cards[name]
        return float(card.all("p", "value")[0].text), float(re.search(r"trivial model: (\S+)", card.text)[1])

    def table(self, title, place=0):
        """Give each column's texts under its head."""
        table = self.sections[title].all("table")[place]
        rows = [[cell.text for cell in row.all("td")] for row in table.all("tr")[1:]]
        return dict(
            zip((head.text for head in table.all("th")), map(list, zip(*rows, strict=True)), strict=False)
        )


def numbers(cells):
    """Give the first number in each cell."""
    return [float(cell.split()[0].replace(",", "")) for cell in cells]


def in_browser(driver, width, path):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    driver.get(Path(path).resolve().as_uri())
    faults, drawn = driver.execute_script(_AS_DRAWN, width)
    assert (faults, driver.get_log("browser")) == ([], []), faults
    return Report(drawn)
