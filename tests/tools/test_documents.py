import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import docx
import pypdf
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from signoff.domain.errors import SignoffError, ToolError
from signoff.models import encoder
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.documents import passage_store, passages
from signoff.tools.documents import tool as documents

RETURNS = "# Returns\n\n## Refund window\n\nYou have 30 days to return an item.\n\n## Fees\n\nPostage is free.\n"
MERGED = "EU | a | 5\nEU | b | 9\nfee | | 7"
LOAD = encoder.load


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Search is by keyword unless a test asks for `online`."""

    def refuse(_):
        raise SignoffError(f"No encoder for {tmp_path.name}.")

    monkeypatch.setattr(encoder, "load", refuse)
    monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / ".home"))


@pytest.fixture
def online(monkeypatch):
    monkeypatch.setattr(encoder, "load", LOAD)


def over(*roots):
    return documents.build([schema.Documents(documents=root) for root in roots])


def holding(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return over(folder)


def search(tool, query, compact=False):
    return tool.call(tool.validate(tool.opening(query)), Invocation(compact=compact))


def refs(result):
    return [source.ref for source in result.sources]


def test_a_hit_is_cited_by_file_and_heading_and_words_match_by_stem(tmp_path):
    result = search(holding(tmp_path, {"returns.md": RETURNS}), "What about refunding items?")
    text = "Returns > Refund window\nYou have 30 days to return an item."
    assert result.data == [{"source": "returns.md, Refund window", "text": text}]
    assert result.text == f"[returns.md, Refund window]\n{text}"
    assert result.sources[0].text == text


@pytest.mark.parametrize(
    ("content", "ref"),
    [
        ("Setup\n=====\n\nneedle", "a.md, Setup"),
        ("## Setup ##\r\nneedle", "a.md, Setup"),
        ("# Setup\n```sh\n# a comment\n```\nneedle", "a.md, Setup"),
        ("---\ntitle: x\n---\nneedle", "a.md"),
        ("# Setup\n## No needle here\n## Next\ntext", "a.md, Setup"),
        ("# Setup\nneedle".encode("utf-16"), "a.md, Setup"),
        ("# Setup\nneedle".encode("utf-8-sig"), "a.md, Setup"),
    ],
)
def test_headings_are_found_as_people_write_them(tmp_path, content, ref):
    assert refs(search(holding(tmp_path, {"a.md": content}), "needle")) == [ref]


def test_a_word_that_most_passages_have_still_counts(tmp_path):
    files = {"x.txt": "annual leave lasts many days", "y.txt": "parental leave", "z.txt": "days", "w.txt": "days"}
    assert refs(search(holding(tmp_path, {**files, "v.txt": "other"}), "days of leave"))[0] == "x.txt"


def test_a_long_section_is_split_between_sentences_and_loses_nothing(tmp_path):
    sentences = [f"This is fact number {number} of the manual." for number in range(100)]
    result = search(holding(tmp_path, {"a.txt": " ".join(sentences)}), "fact")
    assert all(len(source.text) <= documents.COMPACT_CHARS for source in result.sources)
    assert all(result.text.count(sentence) == 1 for sentence in sentences)


def test_a_small_model_gets_a_second_passage_only_when_it_is_nearly_as_good(tmp_path):
    filler = {f"{number}.txt": "other words here" for number in range(6)}
    tool = holding(tmp_path, {"x.txt": "red kettle lid", "y.txt": "blue kettle lid", **filler})
    assert refs(search(tool, "red kettle")) == refs(search(tool, "kettle", compact=True)) == ["x.txt", "y.txt"]
    assert refs(search(tool, "red kettle", compact=True)) == ["x.txt"]


def test_a_small_model_never_gets_two_long_passages(tmp_path):
    tool = holding(tmp_path, {"x.txt": "kettle " * 150, "y.txt": "kettle " * 150})
    assert refs(search(tool, "kettle", compact=True)) == ["x.txt"]


def test_any_text_is_a_safe_query(tmp_path):
    tool = holding(tmp_path, {"returns.md": RETURNS})

    @settings(derandomize=True, deadline=None)
    @given(st.text())
    @example('" AND NOT (title: * NEAR ^ \0 \ud800')
    def still_finds(noise):
        assert "returns.md, Fees" in refs(search(tool, f"postage {noise}"))

    still_finds()
    assert search(tool, "?!").text.startswith("No passage matches")


@pytest.mark.parametrize(("text", "query"), [("The café", "CAFE"), ("退货期限是三十天", "退货"), ("Ask IT", "IT desk")])
def test_accents_unspaced_scripts_and_acronyms_are_found(tmp_path, text, query):
    assert refs(search(holding(tmp_path, {"x.txt": text}), query)) == ["x.txt"]


@pytest.mark.parametrize(
    ("right", "other", "query"),
    [
        ("배송비는 삼천 원입니다.", "환불은 칠 일 안에 가능합니다.", "배송비"),
        ("ค่าจัดส่งสินค้าคือห้าสิบบาท", "คืนเงินได้ภายในเจ็ดวัน", "ค่าจัดส่งเท่าไร"),
        ("वापसी तीस दिनों में होती है।", "विपणन विभाग दिल्ली में है।", "वापसी कितने दिन"),
        ("وَبِالشَّحْنِ خمسة دنانير", "الاسترجاع خلال أسبوع", "الشحن"),
        ("Die Rücksendekosten trägt der Käufer.", "Wir öffnen früh.", "Kosten der Rücksendung"),
    ],
)
def test_a_word_is_found_in_another_form_in_any_script(tmp_path, right, other, query):
    assert refs(search(holding(tmp_path, {"a.txt": other, "b.txt": right}), query))[0] == "b.txt"


def test_changed_new_and_deleted_files_are_noticed(tmp_path):
    tool = holding(tmp_path, {"a.txt": "kettle one", "b.txt": "kettle two"})
    assert refs(search(tool, "kettle")) == ["a.txt", "b.txt"]
    (tmp_path / "a.txt").write_text("a teapot now")
    (tmp_path / "b.txt").unlink()
    (tmp_path / "c.txt").write_text("kettle three")
    assert refs(search(tool, "kettle")) == ["c.txt"]
    assert refs(search(tool, "teapot")) == ["a.txt"]


def test_unreadable_files_are_named_until_they_are_mended(tmp_path):
    tool = holding(tmp_path, {"a.txt": "kettle", "b.md": b"\xff\x00\x81", "c.bin": "x", ".hidden": b"\0"})
    (tmp_path / "d.md").symlink_to(tmp_path / "gone")
    result = search(tool, "kettle")
    assert refs(result) == ["a.txt"]
    assert all(name in result.text for name in ("b.md (unknown encoding", "c.bin", "d.md"))
    assert ".hidden" not in result.text
    (tmp_path / "b.md").write_text("mended")
    assert "b.md" not in search(tool, "kettle").text


def test_files_of_the_same_name_are_told_apart_and_none_is_indexed_twice(tmp_path):
    holding(tmp_path, {"eu/faq.md": "kettle", "us/faq.md": "kettle", "note.txt": "kettle"})
    (tmp_path / "eu/loop").symlink_to(tmp_path / "eu")
    tool = over(tmp_path / "eu", tmp_path / "us", tmp_path / "us/faq.md", tmp_path / "note.txt")
    assert sorted(refs(search(tool, "kettle"))) == ["eu/faq.md", "note.txt", "us/faq.md"]


def test_threads_share_one_tool(tmp_path):
    tool = holding(tmp_path, {f"{number}.txt": f"word{number}" for number in range(20)})
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: refs(search(tool, f"word{number}")), range(20)))
    assert found == [[f"{number}.txt"] for number in range(20)]


def test_a_missing_folder_is_refused_when_the_tool_is_built(tmp_path):
    with pytest.raises(SignoffError, match="gone does not exist"):
        over(tmp_path / "gone")


@pytest.mark.parametrize("args", [{}, {"query": " "}, {"query": ["a"]}, {"query": "a", "limit": 3}])
def test_wrong_arguments_name_the_right_one(tmp_path, args):
    with pytest.raises(ToolError, match="`query`"):
        over(tmp_path).validate(args)


def pdf(*pages, password=None):
    """A page is its text, or as bytes what it draws."""
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = {NameObject("/F"): DictionaryObject({NameObject(key): NameObject(name) for key, name in font.items()})}
    for content in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject(fonts)})
        stream.set_data(content if isinstance(content, bytes) else f"BT /F 12 Tf 50 700 Td ({content}) Tj ET".encode())
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(out := BytesIO())
    return out.getvalue()


def word(body, before=""):
    with zipfile.ZipFile(out := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", f'{before}<document xmlns="urn:w"><body>{body}</body></document>')
    return out.getvalue()


def test_a_pdf_is_cited_by_page_and_its_scanned_pages_are_named(tmp_path):
    result = search(holding(tmp_path, {"a.pdf": pdf("Cover", b"/Im Do", "The kettle", b"", password="")}), "kettle")
    assert result.data == [{"source": "a.pdf, page 3", "text": "The kettle"}]
    assert "Not searched: a.pdf (page 2: scanned" in result.text


def test_a_word_file_is_cited_by_heading_with_its_tables_and_footer(tmp_path):
    document = docx.Document()
    document.add_heading("Returns", 1)
    document.add_heading("Fees", 2)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Kettle", "5"), strict=True):
        cell.text = text
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    document.save(tmp_path / "a.docx")
    assert search(over(tmp_path), "kettle").data == [{"source": "a.docx, Fees", "text": "Returns > Fees\nKettle | 5"}]
    assert refs(search(over(tmp_path), "confidential")) == ["a.docx, Footer"]


def test_merged_cells_in_word_keep_values_beside_their_labels(tmp_path):
    document = docx.Document()
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "EU"
    table.cell(2, 0).merge(table.cell(2, 1)).text = "fee"
    for place, text in {(0, 1): "a", (0, 2): "5", (1, 1): "b", (1, 2): "9", (2, 2): "7"}.items():
        table.cell(*place).text = text
    document.save(tmp_path / "a.docx")
    assert search(over(tmp_path), "fee").sources[0].text.split() == MERGED.split()


def test_every_part_of_a_long_table_has_its_header_and_whole_rows(tmp_path):
    rows = [f"| No. {number} | {number} | {number * 2} |" for number in range(200)]
    (tmp_path / "a.md").write_text("\n".join(["Prices:", "| Item | Net | Gross |", *rows]))
    parts = [passage.body.removeprefix("Prices:\n").split("\n") for passage in passages.read(tmp_path / "a.md")[0]]
    assert len(parts) > 2 and {part[0] for part in parts} == {"| Item | Net | Gross |"}
    assert [row for part in parts for row in part[1:]] == rows


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.docx", word("<p><r><t>fee </t></r><del><r><t>3</t></r></del><ins><r><t>5</t></r></ins></p>"), "fee 5"),
        ("a.html", "<title>T</title><h1>A</h1><script>fee()</script><p>f<b>ee</b>\n &pound;5<p>x", "A\nfee £5\nx"),
        ("a.HTM", "<title>T</title><table><tr><td><p>fee</p><td>10<sup>2</sup></table>", "T\nfee | 10^2"),
        ("a.html", '<meta charset="shift_jis"><p>fee 返品'.encode("shift_jis"), "fee 返品"),
        ("a.html", "<div>" * 5000 + "fee", "fee"),
        ("a.txt", "fee £5, café".encode("cp1252"), "fee £5, café"),
        ("a.txt", "fee".encode("utf-32"), "fee"),
        ("a.txt", "\x1b[31mfee\x1b[0m\xa05\0\0 \rcafe\u0301", "fee 5\ncafé"),
        ("a.html", "<p>fee <s>3</s> 5", "fee 5"),
        ("a.docx", word("<p><r><t>fee </t></r><r><rPr><strike/></rPr><t>3</t></r><r><t>5</t></r></p>"), "fee 5"),
        ("a.docx", word("<p><t>fee </t><f><num><t>1</t></num><den><t>2</t></den></f></p>"), "fee (1)/(2)"),
        ("a.html", "<table><tr><td rowspan=2>EU<td>a<td>5<tr><td>b<td>9<tr><td colspan=2>fee<td>7", MERGED),
        ("a.html", "<table><tr><td>fee<td rowspan=2>5<tr><td>tax</table>", "fee | 5\ntax | 5"),
    ],
    ids=range(13),
)
def test_text_is_read_as_a_person_sees_it(tmp_path, name, content, text):
    result = search(holding(tmp_path, {name: content}), "fee")
    assert [source.text for source in result.sources] == [text]
    assert "Not searched" not in result.text


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: pdf(b"/Im Do"), "scanned"),
        ("a.pdf", lambda: pdf("text", password="secret"), "needs a password"),
        ("a.pdf", lambda: pdf("text")[:200], "damaged"),
        ("a.pdf", lambda: pdf(b" " * 11 * 2**20), "over 10 MB a page"),
        ("a.docx", lambda: word(" " * 51 * 2**20), "over 50 MB when unpacked"),
        ("a.docx", lambda: word("&a;", '<!DOCTYPE d [<!ENTITY a "a">]>'), "declares XML entities"),
        ("a.docx", lambda: word("<p>" * 5000 + "</p>" * 5000), "nested too deeply"),
        ("a.docx", lambda: word("<p><r><drawing/></r></p>"), "scanned"),
        ("a.docx", lambda: "text", "damaged"),
        ("a.html", lambda: "<p>text<!-- more", "its end"),
        ("a.txt", lambda: "Возврат товара".encode("cp1251"), "unknown encoding"),
        ("a.txt", lambda: "some text".encode("utf-16-le"), "binary content"),
        ("a.txt", lambda: bytes(51 * 2**20), "over 50 MB"),
        ("a.md", lambda: "", "has no text"),
    ],
)
def test_what_cannot_be_read_is_named_with_the_cause_even_from_a_kept_index(tmp_path, caplog, name, make, reason):
    search(holding(tmp_path, {name: make(), "b.txt": "kettle"}), "kettle")
    caplog.clear()
    result = search(over(tmp_path), "kettle")
    assert refs(result) == ["b.txt"]
    assert f"{name} ({reason}" in result.text
    assert f"{name} ({reason}" in caplog.text


def test_a_passage_is_found_by_meaning_and_an_unrelated_one_is_not(tmp_path, online):
    tool = holding(tmp_path, {"a.txt": "Staff have 25 days of annual leave.", "b.txt": "Descale the kettle."})
    assert refs(search(tool, "employee vacation allowance")) == ["a.txt"]


def test_without_the_encoder_it_says_so_once_and_embeds_later(tmp_path, caplog, monkeypatch):
    tool = holding(tmp_path, {"a.txt": "Staff have 25 days of annual leave."})
    assert refs(search(tool, "leave")) == refs(search(over(tmp_path), "leave")) == ["a.txt"]
    assert caplog.text.count("by keyword only") == 1
    monkeypatch.setattr(encoder, "load", LOAD)
    assert refs(search(over(tmp_path), "employee vacation allowance")) == ["a.txt"]


def test_the_index_is_kept_and_only_changed_files_are_read_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(passage_store, "STEP_SECONDS", 0)
    search(first := holding(tmp_path, {"a.txt": "kettle", "b.txt": "kettle"}), "kettle")
    assert "Reading documents: 2 of 2" in capsys.readouterr().err
    seen, read = [], passages.read
    monkeypatch.setattr(passages, "read", lambda path: seen.append(path.name) or read(path))
    assert refs(search(holding(tmp_path, {"a.txt": "a teapot"}), "kettle")) == ["b.txt"]
    assert refs(search(first, "teapot")) == ["a.txt"]
    assert seen == ["a.txt"]


def test_a_damaged_index_is_built_again(tmp_path):
    search(holding(tmp_path, {"a.txt": "kettle"}), "kettle")
    [kept] = tmp_path.glob(".home/documents/*.sqlite")
    kept.write_bytes(b"damaged" * 1000)
    assert refs(search(over(tmp_path), "kettle")) == ["a.txt"]


def test_a_folders_rank_follows_the_team_file_not_the_kept_index(tmp_path):
    assert search(holding(tmp_path, {"a.txt": "kettle"}), "kettle").sources[0].rank == "primary"
    tool = documents.build([schema.Documents(documents=tmp_path, rank="secondary")])
    assert search(tool, "kettle").sources[0].rank == "secondary"
