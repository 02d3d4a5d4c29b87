"""Equations, slides and right-to-left pages, in files that the tests make."""

import re
import zipfile
from io import BytesIO

import pptx
import pypdf
import pytest
from lxml import etree
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from test_documents import MERGED, holding, offline, search, word  # noqa: F401

from signoff.tools.documents import passages, pdf_glyphs

BOX = (0, 0, 900, 900)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        found, notes = passages.read(tmp_path / name)
        return [passage.body for passage in found] + [note.text for note in notes]

    return read


def math(xml):
    """Puts bare text in runs."""
    return re.sub(r">([^<>]+)<", r"><r><t>\1</t></r><", f"<oMath>{xml}</oMath>")


INTEREST = math("A=P<sSup><e><d><e>1+r</e></d></e><sup>n</sup></sSup>")


@pytest.mark.parametrize(
    ("xml", "line"),
    [
        (INTEREST, "A=P(1+r)^n"),
        (math("<sSup><e>x</e><sup>n+1</sup></sSup>-<sSub><e>a</e><sub>1</sub></sSub>2"), "x^(n+1)-a_1 2"),
        (math("<sSup><e><f><num>a</num><den>b+c</den></f></e><sup>2</sup></sSup>"), "((a)/(b+c))^2"),
        (math('<d><dPr><begChr val="["/><sepChr val=";"/></dPr><e>0</e><e>1</e></d>'), "[0;1)"),
        (math('<nary><naryPr><chr val="∑"/></naryPr><sub>i=1</sub><sup>n</sup><e>i+1</e></nary>'), "∑_(i=1)^n (i+1)"),
        (math("<nary><sub/><sup/><e>x</e></nary>dx"), "∫ x dx"),
        (math("<rad><deg>3</deg><e>8</e></rad>+<rad><deg/><e>4</e></rad>"), "(8)^(1/3)+√(4)"),
        (math("<func><fName><limLow><e>lim</e><lim>n→0</lim></limLow></fName><e>2n</e></func>"), "lim_(n→0) (2n)"),
        (math("<d><e><m><mr><e>1</e><e>2</e></mr><mr><e>3</e><e>4</e></mr></m></e></d>"), "(1, 2; 3, 4)"),
        (math('<d><dPr><begChr val="{"/><endChr val=""/></dPr><e><eqArr><e>1</e><e>2</e></eqArr></e></d>'), "{1; 2"),
        (math("y<d><dPr><ctrlPr><del/></ctrlPr></dPr><e><del>x</del></e></d>"), "y"),
    ],
    ids=range(11),
)
def test_a_word_equation_keeps_its_brackets_and_operators(read, xml, line):
    assert read("a.docx", word(f"<p>{xml}</p>")) == [line]


def saved(deck):
    deck.save(out := BytesIO())
    return out.getvalue()


def test_a_deck_is_cited_by_slide_with_its_groups_tables_charts_equations_and_notes(tmp_path):
    deck = pptx.Presentation()
    cover, scan, slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    cover.shapes.title.text, slide.shapes.title.text = "Welcome", "Prices"
    Image.new("RGB", (1, 1)).save(picture := BytesIO(), "PNG")
    scan.shapes.add_picture(picture, 0, 0)
    box = slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*BOX)
    box.text = "Kettles\vcost "
    box.text_frame.paragraphs[0].add_run().text = "99"
    box.text_frame.paragraphs[0].runs[-1].font._element.set("strike", "sngStrike")
    table = slide.shapes.add_table(3, 3, *BOX).table
    table.cell(0, 0).merge(table.cell(1, 0))
    table.cell(2, 0).merge(table.cell(2, 1))
    for place, text in {0: "EU", 1: "a", 2: "5", 4: "b", 5: "9", 6: "fee", 8: "7"}.items():
        table.cell(*divmod(place, 3)).text = text
    chart = CategoryChartData()
    chart.categories = ["May"]
    chart.add_series("Sold", [12])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, chart)
    formula = slide.shapes.add_textbox(*BOX).element
    formula.find(".//{*}p").append(etree.fromstring(INTEREST))
    formula.addnext(either := etree.fromstring("<AlternateContent><Choice/></AlternateContent>"))
    either[0].append(formula)
    slide.notes_slide.notes_text_frame.text = "Mention the sale."
    tool = holding(tmp_path, {"a.pptx": saved(deck)})
    result = search(tool, "kettle")
    assert [source.ref for source in result.sources] == ["a.pptx, slide 3"]
    text = f"Prices Kettles cost {MERGED} Sold | May | 12 A=P(1+r)^n Notes: Mention the sale."
    assert result.sources[0].text.split() == text.split()
    assert "a.pptx (slide 2: only pictures" in result.text
    assert search(tool, "welcome").data == [{"source": "a.pptx, slide 1", "text": "Welcome"}]


def test_a_deck_that_cannot_be_read_says_why(read):
    with zipfile.ZipFile(large := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("ppt/slides/slide1.xml", bytes(51 * 2**20))
    assert read("a.pptx", large.getvalue()) == ["over 50 MB when unpacked; split it"]
    assert "needs a password" in read("a.pptx", b"\xd0\xcf\x11\xe0")[0]
    assert "not really .pptx" in read("a.pptx", word(""))[0]


def page(lines, backwards=False):
    """Each line is its words from left to right, each as its glyphs stand. They may be drawn from either end."""
    codes = {char: code for code, char in enumerate(sorted({char for line in lines for char in "".join(line)}), 65)}
    pairs = "\n".join(f"<{code:02x}> <{ord(char):04x}>" for char, code in codes.items())
    drawn = ""
    for row, words in enumerate(lines):
        for at, one in list(enumerate(words))[:: -1 if backwards else 1]:
            left = 20 + 6 * sum(len(before) + 1 for before in words[:at])
            drawn += f"BT /F 10 Tf {left} {700 - 20 * row} Td <{bytes(map(codes.get, one)).hex()}> Tj ET\n"
    writer, table, stream = pypdf.PdfWriter(), DecodedStreamObject(), DecodedStreamObject()
    table.set_data(f"begincmap\n{len(codes)} beginbfchar\n{pairs}\nendbfchar\nendcmap".encode())
    stream.set_data(drawn.encode())
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Plain"}
    font = DictionaryObject({NameObject(key): NameObject(name) for key, name in names.items()})
    font[NameObject("/ToUnicode")] = writer._add_object(table)
    font[NameObject("/FirstChar")] = pypdf.generic.NumberObject(0)
    font[NameObject("/Widths")] = pypdf.generic.ArrayObject([pypdf.generic.NumberObject(600)] * 256)
    sheet = writer.add_blank_page(600, 800)
    sheet[NameObject("/Resources")] = DictionaryObject(
        {NameObject("/Font"): DictionaryObject({NameObject("/F"): font})}
    )
    sheet.replace_contents(stream)
    writer.write(out := BytesIO())
    return out.getvalue()


WITHIN, DAYS, FEE, HEBREW = "خلال", "يوما", "رسوم", "ימים"
THIRTY = "\u0663\u0660"


@pytest.mark.parametrize("backwards", [False, True])
def test_right_to_left_lines_come_in_reading_order(read, backwards):
    within, days, fee = WITHIN[::-1], DAYS[::-1], FEE[::-1]
    lines = {
        f"{WITHIN} 30 {DAYS} {FEE} 1,250.50.": [".1,250.50", fee, days, "30", within],
        f"{FEE} 20% ({WITHIN} {THIRTY} {DAYS})": [f"({days}", THIRTY, f"{within})", "%20", fee],
        f"{FEE} Acme Pro 2 {WITHIN} 2026-01-31": ["31-01-2026", within, "Acme", "Pro", "2", fee],
        f"{HEBREW} 03-555 {HEBREW} 7": ["7", HEBREW[::-1], "03-555", HEBREW[::-1]],
        f"We say {WITHIN} 3 {DAYS} in Cairo": ["We", "say", days, "3", within, "in", "Cairo"],
        "من": ["\ufee6\ufee3"],
        "12 34": ["34", "", "", "12"],
    }
    assert read("a.pdf", page(list(lines.values()), backwards)) == ["\n".join(lines)]


def test_a_page_that_cannot_be_put_in_order_keeps_its_words_and_says_so(read, monkeypatch):
    monkeypatch.setattr(pdf_glyphs.Pages, "glyphs", lambda *_: 1 / 0)
    text, note = read("a.pdf", page([[FEE[::-1]]]))
    assert text == FEE and "out of order" in note
