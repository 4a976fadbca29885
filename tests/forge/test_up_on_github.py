"""The whole loop, through the real commands, on the stand-in for GitHub."""


def test_an_issue_is_edited_fixed_released_and_merged(repo, github):
    repo.configure(checks="")
    github.host(repo, {"lint": "true", "test": "! grep -rn BAD --include=*.txt ."}, on_drafts=["lint"])
    issue = repo.queue('if grep -q new.txt:1:BAD "$SQUID_BOT_DIGEST"; then echo good; else echo BAD; fi > new.txt')

    repo.up()

    (pr,) = github.pulls
    assert (github.show("new.txt"), github.subjects()[0]) == ("good", "Edit (#2)")
    assert (github.items[issue].state, pr.labels, len(pr.comments)) == ("closed", ["shepherd:merge"], 2)
