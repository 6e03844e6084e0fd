"""Every file of a report, by its path within the output folder."""

from collections.abc import Iterable, Mapping
from typing import Any

from mlrflow.config import Project
from mlrflow.report import pages
from mlrflow.report.branding import branding_of
from mlrflow.report.document import Page, Slugs
from mlrflow.report.estimators import long_tables
from mlrflow.report.formats import r_script, spreadsheets, templates
from mlrflow.report.tidy import tidy
from mlrflow.report.view import View
from mlrflow.results import Results

Files = dict[str, bytes | Iterable[bytes]]


def render(results: Results) -> Files:
    project, options = results.project, results.project.config.report
    files: Files = {f"tables/{name}.csv": spreadsheets.table_csv(rows) for name, rows in tidy(results.stored).items()}
    slugs = Slugs()
    for name, model in results.models.items():
        slug = slugs(name)
        if model.scores and options.row_level:
            files[f"tables/scores-{slug}.csv"] = spreadsheets.scores_csv(model.scores)
        for table, columns in long_tables(View(name, model)).items():
            files[f"tables/{table}-{slug}.csv"] = spreadsheets.columns_csv(columns)
    if {"html", "markdown"} & set(options.formats):
        for folder, page in pages.web_pages(results).items():
            own = _web_files("report", page, project, results.stored)
            files |= {f"{folder}/{name}".removeprefix("/"): content for name, content in own.items()}
    if "latex" in options.formats:
        page = pages.paper(results)
        files["report.tex"] = templates.render(
            "report.tex", branding_of(project).templates, page=page, results=results.stored
        )
        files |= _figure_files(page, _images(page, "pdf"), "pdf")
    if "docx" in options.formats:
        from mlrflow.report.formats import word

        page = pages.paper(results)
        files["report.docx"] = word.render(page, _images(page, "png"), branding_of(project).reference_docx)
    return files | (r_script.render(results) if "r" in options.formats else {})


def render_html(results: Results) -> str:
    """The main page alone."""
    page = pages.web_pages(results)[""]
    return templates.render(
        "report.html",
        branding_of(results.project).templates,
        page=page,
        images=_images(page, "svg"),
        results=results.stored,
    ).decode()


def render_index(project: Project, periods: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """`periods` has each period's stored results."""
    return _web_files("index", pages.index_page(project, dict(sorted(periods.items()))), project, periods)


def _web_files(stem: str, page: Page, project: Project, stored: Mapping[str, Any]) -> dict[str, bytes]:
    formats, files = project.config.report.formats, {}
    extensions = [extension for name, extension in (("html", "html"), ("markdown", "md")) if name in formats]
    images = _images(page, "svg") if extensions else {}
    for extension in extensions:
        name = f"{stem}.{extension}"
        files[name] = templates.render(name, branding_of(project).templates, page=page, images=images, results=stored)
    return files | (_figure_files(page, images, "svg") if "md" in extensions else {})


def _images(page: Page, file_format: str) -> dict[str, bytes]:
    if not page.figures:
        return {}
    from mlrflow.report.figures import canvas

    return canvas.render(page.figures, file_format, page.accent)


def _figure_files(page: Page, images: Mapping[str, bytes], extension: str) -> dict[str, bytes]:
    drawn = {f"figures/{name}.{extension}": image for name, image in images.items()}
    return drawn | {f"figures/{picture.name}": picture.content for picture in page.pictures}
