"""Which of a file's columns holds each field of a record."""

FIELD_NAMES = {
    field: (field,)
    for field in "id question sources messages pasted_context answer faithful spans unsure weight group task split".split()
}
