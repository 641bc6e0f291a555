# Turns text in the layout of Kiln's help into roff or Markdown, as `format` says.
#
#   "# " or "## "       a heading
#   2 spaces            a term, and after two more spaces the phrase that describes it
#   4 spaces            a line of code
#   23 spaces           more of a term's description
#   anything else       a paragraph, in which `backquotes` mark what is typed

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/~/, "\\(ti", text)
    while (sub(/`/, "\\fB", text)) sub(/`/, "\\fR", text)
    return text ~ /^\./ ? "\\&" text : text
}

function markdown(text,    parts, count, i, out) {
    count = split(text, parts, "`")
    for (i = 1; i <= count; i++) {
        if (i % 2) gsub(/[<*~$]/, "\\\\&", parts[i])
        out = out (i > 1 ? "`" : "") parts[i]
    }
    return out
}

function table_cell(text) {
    gsub(/\|/, "\\|", text)
    return text
}

# Ends the block that is open, and starts one of the given kind unless that is the open one.
function enter(kind) {
    if (term != "") {
        if (is_roff) print ".TP\n" roff("`" term "`") "\n" roff(description)
        else print "| `" term "` | " table_cell(markdown(description)) " |"
        term = ""
    }
    if (kind == block) return
    if (block == "code") print is_roff ? ".EE" : "```"
    block = kind
    if (kind == "") return
    if (!is_roff) print ""
    else if (kind != "terms" && kind != "heading" && !follows_heading) print ".PP"
    follows_heading = kind == "heading"
    if (kind == "code") print is_roff ? ".EX" : "```"
    if (kind == "terms" && !is_roff) print "| " ($1 ~ /^-/ ? "Option" : "Name") " | Meaning |\n|---|---|"
}

function describe(text) {
    if (text == "") return
    if (description == "") description = toupper(substr(text, 1, 1)) substr(text, 2) "."
    else description = description " " text
}

BEGIN { is_roff = format == "roff" }

/^##? / {
    enter("")
    title = substr($0, length($1) + 2)
    is_skipped = !is_roff && (title == "Name" || title == "See also")
    if (is_skipped || (!is_roff && (title == "Synopsis" || title == "Description"))) next
    enter("heading")
    if (!is_roff) print level $0
    else print $1 == "#" ? ".SH " toupper(title) : ".SS " title
    next
}
is_skipped { next }
/^$/ { enter(""); next }
/^                       / { describe(substr($0, 24)); next }
/^    / { enter("code"); print is_roff ? roff(substr($0, 5)) : substr($0, 5); next }
/^  / {
    enter("terms")
    term = substr($0, 3)
    description = ""
    if (match(term, /  +/)) {
        describe(substr(term, RSTART + RLENGTH))
        term = substr(term, 1, RSTART - 1)
    }
    next
}
{ enter("paragraph"); print is_roff ? roff($0) : markdown($0) }
END { enter("") }
