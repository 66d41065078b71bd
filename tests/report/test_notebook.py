import nbformat
from nbclient import NotebookClient
from scripted import COUNT_BILLING, LABELS


def test_a_notebook_shows_progress_and_draws_results(model, tickets_csv):
    model.plan("billing", COUNT_BILLING)
    model.plan("markup", "answer('<script>' + rows.region[0])")
    sources = [
        f"import delm_rlm\nws = delm_rlm.Workspace({str(tickets_csv)!r})",
        f"ws.tally('body', {LABELS!r}, by='region')",
        "ws.ask('How many billing?')",
        "await ws.aio.ask('Some markup?')",
        "ws.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    frames = []

    class Client(NotebookClient):
        def process_message(self, message, cell, number):
            if message["msg_type"] == "update_display_data":
                frames.append((number, message["content"]["data"]["text/html"]))
            return super().process_message(message, cell, number)

    Client(notebook).execute()
    assert any(number == 1 and '<progress value="120" max="120">' in frame for number, frame in frames)
    assert {number for number, frame in frames if "<progress" in frame} == {1, 2, 3}
    outputs = [[output.data["text/html"] for output in cell.outputs] for cell in notebook.cells[1:4]]
    assert [bar for bar, _ in outputs] == ["", "", ""]
    tally, count, markup = (result for _, result in outputs)
    assert tally.count('<table class="chart') == 2 and "33.3%" in tally
    assert '<div class="value">40</div>' in count and "Judged 120 of 120 rows" in count
    assert "&lt;script&gt;EU" in markup and "<script" not in markup
