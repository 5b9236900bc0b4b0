"""This module defines `plmsearch search`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import click
from click.core import ParameterSource

from plmsearch.hits import SIGNIFICANT_EVALUE, Result, SearchOptions
from plmsearch.proteins.records import Record
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import EngineOptions, engine_options
from plmsearch_gateway.cli.flags import declared_flags
from plmsearch_gateway.cli.output import OutputOptions, open_results, output_options, with_progress, write_results
from plmsearch_gateway.cli.search_inputs import FamilyOptions, family_options, open_proteins

search_flags = declared_flags(
    SearchOptions,
    notes={
        "evalue": f"For a3m the default is {SIGNIFICANT_EVALUE}.",
        "max_hsps": "Each has its own row, so 1 gives one row for a pair.",
        "covered": "The numbers are MMseqs2's names for the same.",
    },
    numbered=["covered"],
)


@click.command()
@click.argument("query")
@click.argument("target")
@output_options
@search_flags
@options.skip_invalid
@family_options
@engine_options
@options.quiet
def search(
    query: str,
    target: str,
    output: OutputOptions,
    settings: SearchOptions,
    skip_invalid: bool,
    families: FamilyOptions,
    engine: EngineOptions,
) -> None:
    """Find the homologs of each QUERY protein among the TARGET proteins.

    QUERY is a FASTA file, - for standard input, or a database. TARGET is a FASTA file or a database;
    with --server it is the name of one of the gateway's databases.
    """
    result_format = output.choose_format(aligned=settings.align)
    settings = replace(settings, alignments=result_format.needs_alignments, sequences=result_format.needs_sequences)
    if output.format_name == "a3m" and not _was_given("evalue"):
        settings = replace(settings, evalue=SIGNIFICANT_EVALUE)  # chance hits would spoil a profile made from it

    queries = open_proteins(query, skip_invalid=skip_invalid, allow_empty=True)
    input_paths = [query, families.pfam, families.annotations, families.clan_table]
    searching: AbstractContextManager[Iterable[Result]]
    if engine.gateway:
        _refuse_local_options(families, engine)
        searching = _search_at_gateway(engine.gateway, queries, target, settings, families)
    else:
        targets = queries if target == query else open_proteins(target, skip_invalid=skip_invalid)
        input_paths.append(target)
        from plmsearch_gateway.cli.local_search import search_here

        searching = search_here(queries, targets, settings, families, engine)
    if len(queries) == 0:
        searching = nullcontext([])  # the search has not begun, so no model is loaded and no gateway is called

    with open_results(output.path, input_paths, result_format, len(queries)) as write, searching as results:
        write_results(with_progress(results, "searching", queries.residue_count, output.path), write)


def _was_given(parameter: str) -> bool:
    """Return whether the user gave the option, even if with its default value."""
    return click.get_current_context().get_parameter_source(parameter) is not ParameterSource.DEFAULT


def _refuse_local_options(families: FamilyOptions, engine: EngineOptions) -> None:
    options.refuse(
        "with --server; it is set where the gateway or its database is made",
        pfam=families.pfam,
        model=engine.model,
        device=engine.device,
        threads=engine.threads,
    )


@contextmanager
def _search_at_gateway(
    gateway: options.Gateway, queries: Iterable[Record], database: str, settings: SearchOptions, families: FamilyOptions
) -> Iterator[Iterator[Result]]:
    """Yield the results of a gateway's search, which can be read until the block ends."""
    annotations = families.read_query_annotations(queries)
    if annotations:
        queries = map(annotations.apply, queries)
    with gateway.connect() as client:
        yield client.search(queries, database, **vars(settings))
