from delm_rlm.toolkits.semantic.definition import Definition, flatten
from delm_rlm.toolkits.semantic.texts import text_key


def test_the_keys_of_stored_judgements_never_change():
    """If either did, users would pay again for every row in their store."""
    definition = Definition.of("labels", {"spam": "sells  things", "ham": ""}, "Be strict.")
    assert definition.id == "14682c137de8c12ea6499d74"
    assert text_key(flatten(" café\nau lait ")).hex() == "3dc2ecb8d3e57f12c6302afc"
