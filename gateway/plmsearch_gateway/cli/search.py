"""`plmsearch search`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from plmsearch.hits import SIGNIFICANT_EVALUE, ClanUse, CoverageMode, SearchOptions
from plmsearch_gateway import formats
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import connect
from plmsearch_gateway.cli.output import destination, write_results

if TYPE_CHECKING:
    from plmsearch.database.database import Database
    from plmsearch.proteins.fasta import Fasta

COVERAGE_MODES = {name: name for name in get_args(CoverageMode)} | dict(zip("012", get_args(CoverageMode), strict=True))


@click.command()
@click.argument("query")
@click.argument("target")
@options.results
@click.option(
    "-e",
    "--evalue",
    type=float,
    help=f"Report hits up to this E-value.  [default: {SearchOptions.evalue:g}; {SIGNIFICANT_EVALUE} for a3m]",
)
@click.option("--max-seqs", default=SearchOptions.max_seqs, help="Report at most this many hits for a query.")
@click.option("--min-seq-id", default=0.0, help="Report hits with at least this identity, from 0 to 1.")
@click.option("-c", "--coverage", default=0.0, help="Report hits whose alignment covers at least this fraction.")
@click.option(
    "--cov-mode",
    type=click.Choice(list(COVERAGE_MODES)),
    default=SearchOptions.covered,
    help="Of which protein. The numbers are MMseqs2's names for the same.",
)
@click.option("--candidates", default=SearchOptions.candidates, help="Targets to align; at least --max-seqs are.")
@click.option("--exhaustive", is_flag=True, help="Align every target.")
@click.option("--no-align", is_flag=True, help="Rank by vectors alone: faster, and less sensitive.")
@click.option(
    "--clans",
    type=click.Choice(get_args(ClanUse)),
    default=SearchOptions.clans,
    help="Whether a shared Pfam clan raises a score, is also required, or is ignored.",
)
@click.option("--revision", default="", help="Search this revision of the database, or fail.")
@options.families
@options.clan_table
@options.server
@options.model
@options.hardware
@options.quiet
def search(
    query: str,
    target: str,
    output: Path,
    format_name: str,
    format_output: str | None,
    evalue: float | None,
    max_seqs: int,
    min_seq_id: float,
    coverage: float,
    cov_mode: str,
    revision: str,
    candidates: int,
    exhaustive: bool,
    no_align: bool,
    clans: ClanUse,
    annotations: Path | None,
    server: str | None,
    **local: Any,
) -> None:
    """Find the homologs of each QUERY protein among the TARGET proteins.

    QUERY is a FASTA file, - for standard input, or a database. TARGET is a FASTA file or a database;
    with --server it is the name of one of the gateway's databases.
    """
    from plmsearch.proteins.annotations import Annotations

    chosen = formats.choose(format_name, format_output, aligned=not no_align)
    settings = SearchOptions(
        evalue=(SIGNIFICANT_EVALUE if format_name == "a3m" else SearchOptions.evalue) if evalue is None else evalue,
        min_identity=min_seq_id,
        min_coverage=coverage,
        covered=COVERAGE_MODES[cov_mode],
        revision=revision,
        max_seqs=max_seqs,
        candidates=candidates,
        exhaustive=exhaustive,
        align=not no_align,
        clans=clans,
        alignments=chosen.alignments,
        sequences=chosen.sequences,
    )
    queries = _open(query)
    targets = None if server else queries if target == query else _open(target)
    annotated = [queries, targets] if targets and not Path(target).is_dir() else [queries]
    table = Annotations.read(annotations, annotated) if annotations else None

    with ExitStack() as stack:
        inputs = query, None if server else target, annotations, local["pfam"], local["clan_table"]
        write = stack.enter_context(destination(output, inputs, chosen, len(queries)))
        if targets is None:
            options.refuse("with --server; it is set where the gateway or its database is made", **local)
            client = stack.enter_context(connect(str(server)))
            results = client.search(map(table.apply, queries) if table else queries, target, **vars(settings))
        else:
            from plmsearch_gateway.cli.local_search import search_here

            results = search_here(stack, queries, targets, table, settings, **local)
        write_results(results, write, "searching", queries.residue_count, output)


def _open(path: str) -> "Fasta | Database":
    if Path(path).is_dir():
        from plmsearch.database.database import Database

        return Database(path)
    from plmsearch.proteins.fasta import Fasta

    return Fasta(path)
