"""Writes JUnit XML."""

from xml.etree import ElementTree

from gputool.cli.terminal import printable

_COUNTED = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}


def mark(case: ElementTree.Element, tag: str, message: str, details: str = "") -> None:
    ElementTree.SubElement(case, tag, message=printable(message)).text = printable(details)


def add_output(parent: ElementTree.Element, text: str) -> None:
    ElementTree.SubElement(parent, "system-out").text = printable(text)


class Suite:
    def __init__(self, name: str, **properties: str) -> None:
        self.element = ElementTree.Element("testsuite", name=name)
        if properties:
            listed = ElementTree.SubElement(self.element, "properties")
            for key, value in properties.items():
                ElementTree.SubElement(listed, "property", name=key, value=value)

    def case(self, group: str, name: str, seconds: float = 0) -> ElementTree.Element:
        attributes = {"classname": printable(group), "name": printable(name)}
        return ElementTree.SubElement(self.element, "testcase", attributes, time=f"{seconds:.3f}")

    def to_xml(self) -> str:
        for attribute, tag in _COUNTED.items():
            self.element.set(attribute, str(len(self.element.findall(f"testcase/{tag}"))))
        root = ElementTree.Element("testsuites", self.element.attrib)
        root.append(self.element)
        ElementTree.indent(root)
        text: str = ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()
        return text + "\n"
