"""This module builds the messages in which the services describe their models and databases."""

from collections.abc import Iterable

from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.model.model import Model
from plmsearch.v1 import common_pb2


def model_info(model: Model) -> common_pb2.ModelInfo:
    """Return the names by which a request can ask for a model, and that of its backbone."""
    return common_pb2.ModelInfo(name=model.name, fingerprint=model.fingerprint, backbone=model.backbone.source)


def share_info(databases: Catalogue) -> common_pb2.ShardAssignment:
    """Return which shards of its databases a service holds."""
    return common_pb2.ShardAssignment(**databases.share._asdict())


def database_infos(databases: Iterable[Database]) -> list[common_pb2.DatabaseInfo]:
    """Return the name, revision, size and model of each database."""
    return [
        common_pb2.DatabaseInfo(
            name=database.name,
            revision=database.revision,
            shards=database.shards,
            proteins=len(database),
            residues=database.residue_count,
            model=model_info(database.model),
        )
        for database in databases
    ]
