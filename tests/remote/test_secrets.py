"""CREATE SECRET and DROP SECRET, and that nothing repeats what they were given."""

import pytest

import oncedb
from oncedb.cli.editor import _History


def test_names(db):
    db.sql("CREATE SECRET (TYPE s3); CREATE TEMPORARY SECRET Mine (TYPE S3, KEY_ID ?, SECRET ?)", ["a", "b"])
    db.sql("CREATE SECRET IF NOT EXISTS mine (TYPE gcs); CREATE OR REPLACE SECRET (TYPE s3)")
    for text in "CREATE SECRET (TYPE s3)", "CREATE SECRET MINE (TYPE s3)":
        with pytest.raises(oncedb.InvalidInputError, match="already exists"):
            db.sql(text)
    db.cursor().execute("DROP TEMPORARY SECRET mine; DROP SECRET IF EXISTS mine")
    with pytest.raises(oncedb.InvalidInputError, match='secret "mine" does not exist'):
        db.sql("DROP SECRET mine")


def test_secret_is_still_a_name(db):
    db.sql("CREATE TABLE secret (secret VARCHAR); INSERT INTO secret VALUES ('a')")
    with pytest.raises(oncedb.BindError, match="FROM secret WHERE secret = 'a' AND nothing"):
        db.sql("FROM secret WHERE secret = 'a' AND nothing")
    db.sql("DROP TABLE secret")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE PERSISTENT SECRET (TYPE s3, KEY_ID 'hush', SECRET 'hush')", "PERSISTENT"),
        ("CREATE SECRET s IN motherduck (TYPE s3, SECRET 'hush')", "IN a storage"),
        ("CREATE SECRET (TYPE s3, SECRT 'hush')", '(?s)"secrt" of CREATE SECRET is not supported.*"secret"'),
        ("CREATE SECRET (TYPE azure, SECRET 'hush')", "TYPE of secret other than s3 or gcs"),
        ("CREATE SECRET (TYPE s3, PROVIDER 'hush')", "PROVIDER of secret other than"),
        ("CREATE SECRET (TYPE s3, URL_STYLE 'hush')", "URL_STYLE of secret other than"),
        ("CREATE SECRET (TYPE s3, USE_SSL 'hush')", "true or false"),
        ("CREATE SECRET (TYPE s3, SCOPE 1)", "a list of strings"),
        ("CREATE SECRET (TYPE s3, PROFILE 'hush')", "needs PROVIDER"),
        ("CREATE SECRET (KEY_ID 'hush', SECRET 'hush')", "needs a TYPE"),
        ("CREATE SECRET (TYPE s3, SECRET 'hush')", "both KEY_ID and SECRET"),
        ("CREATE SECRET (TYPE s3, SECRET 'hush', SECRET 'hush')", "given twice"),
        ("CREATE SECRET (TYPE s3, KEY_ID 'a', SECRET 'hush'::INT)", "must be a string"),
        ("CREATE OR REPLACE SECRET IF NOT EXISTS (TYPE s3, SECRET 'hush')", "exclude each other"),
        ("CREATE SECRET (TYPE s3, KEY_ID 'hush' SECRET 'hush')", "syntax error"),
        ("CREATE SECRET (TYPE s3, KEY_ID 'a, SECRET 'hush')", "unterminated"),
        ("CREATE SECRET (TYPE s3, KEY_ID 'a, SECRET 'hush', REGION 'b); SELECT 1", "syntax error"),
        ("CREATE SECRET (TYPE s3, SECRET hush/hush)", "syntax error"),
        ("CREATE SECRET (TYPE s3, SECRET, hush)", "syntax error"),
        ("CREATE SECRET (TYPE s3, 'hush')", "syntax error"),
        ("create /**/ secret (type s3, secret $$hush$$ $$hush$$)", "syntax error"),
        ("CRATE SECRET (TYPE s3, KEY_ID 'hush', SECRET 'hush')", 'near "CRATE"'),
        ("CREATE SECRET (TYPE s3, KEY_ID 'hush', SECRET 'hush'); SELEC 1", r"\); SELEC 1"),
        ("EXPLAIN CREATE SECRET (TYPE s3, KEY_ID 'hush', SECRET 'hush')", "EXPLAIN of anything but"),
    ],
)
def test_an_error_names_its_cause_and_no_value(db, text, message):
    with pytest.raises(oncedb.Error, match=message) as caught:
        db.sql(text)
    assert "hush" not in f"{caught.value} {caught.value!r} {vars(caught.value)}"


def test_the_shell_saves_no_credentials(tmp_path):
    history = _History(tmp_path / "history")
    harmless = ["FROM 'https://h/a@b.csv?format=csv';", "FROM 's3://b/?/key=1/*.csv';", "DROP SECRET s;"]
    harmless += [
        "FROM 's3://b/part-?-0123456789abcdef01234567.csv';",
        "FROM 'http://h:80/a' WHERE m = 'a@b';",
    ]
    for text in [
        "create secret (\ntype s3, secret 'hush');",
        "FROM 'https://ann:hush@h/t.csv';",
        "FROM 'https://ann:hu/sh@h/t.csv';",
        "FROM 'https://h/my file.csv?sv=1&sig=hush';",
        "FROM read_csv(['https://h/a.csv', 'https://h/b.csv?t=0123456789abcdef01234567']);",
        *harmless,
    ]:
        history.store_string(text)
    assert list(history.load_history_strings())[::-1] == harmless
