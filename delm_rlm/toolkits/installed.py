"""Every toolkit.

Importing them makes their kinds of task and evidence known, so whatever reads a store does.
"""

from delm_rlm.toolkits.documents.toolkit import DocumentsToolkit
from delm_rlm.toolkits.semantic.toolkit import SemanticToolkit
from delm_rlm.toolkits.tables.toolkit import TablesToolkit
from delm_rlm.toolkits.user_tools.toolkit import UserTools

__all__ = ["DocumentsToolkit", "SemanticToolkit", "TablesToolkit", "UserTools"]
