"""No secret reaches a prompt, a record or the screen."""

from values import facts, finding

from demur.kernel.masking import Mask


def test_variables_are_secret_by_their_name_unless_they_are_short():
    mask = Mask(
        {"API_KEY": "twelve-chars", "db_password": "another long one", "A_TOKEN": "only-eleven", "HOME": "x" * 20}
    )
    assert mask.text(f"twelve-chars, another long one, only-eleven, {'x' * 20}") == (
        f"[secret], [secret], only-eleven, {'x' * 20}"
    )


def test_a_secret_that_holds_another_is_masked_whole():
    mask = Mask({})
    mask.add(["open"])
    mask.add(["do open up", "open sesame"])
    assert mask.text("open sesame, do open up, open") == "[secret], [secret], [secret]"


def test_a_record_is_masked_at_every_depth():
    mask = Mask({"API_KEY": "twelve-chars"})
    assert mask.record(facts(findings=(finding(actual="It logs twelve-chars."),))) == facts(
        findings=(finding(actual="It logs [secret]."),)
    )
