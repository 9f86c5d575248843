"""The remedies of each error and note, by its code.

The code that meets a fault gives its cause, a code and facts, and names no flag. The commands, the Python API and the
page all take the remedies from here, and each shows them in its own way. A code whose cause says all has no entry.
"""

from data_owner.messages.faces import Face, as_argument, as_command, as_flags, as_function
from data_owner.messages.remedies import ROW_NUMBERS, Catalogue, Command, Option, Remedy

_ACCEPT_AMENDMENT = Command("accept")
_AMEND = Command("amend")
_CHECK = Command("check")
_DEDUPE = Command("dedupe")
_DELETE = Command("delete")
_INVITE = Command("invite")
_JOIN = Command("join")
_LINK = Command("link")
_SET_PASSPHRASE = Command("set_passphrase")
_STATUS = Command("status")
_WITHDRAW = Command("withdraw")

_ITS_COLUMN = Option("column", "{field}=HEADER")
_ANY_COLUMN = Option("column", "FIELD=HEADER")
_WITHOUT = Option("without", "{field}")
_ACCEPT = Option("accept", "{field}")
_TO_LETTERS = Option("recode", "{field}:1=M\n{field}:2=F")
_FILTERS = Option("profile", "filters")
_EXCEL = Option("day_numbers", "excel")
_SAS = Option("day_numbers", "sas")
_UNIX = Option("day_numbers", "unix")

_IF_WRONG_COLUMN = Remedy("If it is the wrong column, name the right one with {}.", _ITS_COLUMN)
_IF_RIGHT = Remedy("If it is right as it is, pass {}.", _ACCEPT)
_IF_LACKING = Remedy("If the file lacks it, pass {}.", _WITHOUT)
_IF_NO_IDS = "If it has none, and this is no standing study, number its rows with {}."
_NUMBERED = Option("id_column", ROW_NUMBERS)
_EITHER_ORDER = Remedy("Pass {} or {}.", Option("date_order", "{best}"), Option("date_order", "{rival}"))

CATALOGUE: Catalogue = {
    # Files
    "no-header": [
        Remedy(
            "Add a header row, or name the file's own headers with {} and {}.",
            Option("id_column", "HEADER"),
            _ANY_COLUMN,
            page="Add a header row to the file.",
        )
    ],
    "no-id-chosen": [Remedy("Name one with {}.", Option("id_column")), Remedy(_IF_NO_IDS, _NUMBERED)],
    "no-id-column": [
        Remedy("Name one with {}.", Option("id_column", "{suggestion}")),
        Remedy(_IF_NO_IDS, _NUMBERED, when="seems_to_have_none"),
    ],
    "row-numbers-in-standing": [
        Remedy("Export it with an ID that stays with its record, and name that with {}.", Option("id_column", "HEADER"))
    ],
    "no-id-column-but-people": [
        Remedy(
            "If rows with the same {suggestion} are one person, pass {}.",
            (Option("id_column", "{suggestion}"), Option("person_column", "{suggestion}")),
        )
    ],
    "no-person-column": [Remedy("Name one with {}.", Option("person_column", "{suggestion}"))],
    "no-name-columns": [Remedy("To split its full names, pass {}.", Option("column", "{columns}"))],
    "no-such-column": [Remedy("Name one with {} or, if the file lacks it, pass {}.", _ITS_COLUMN, _WITHOUT)],
    "unknown-field-in-option": [Remedy("The fields are: {fields}.")],
    "column-and-without": [Remedy("Leave out either that {} or {}.", Option("column"), _WITHOUT)],
    "without-required": [
        Remedy("Name its column with {}, or agree on a schema that does not require it.", _ITS_COLUMN)
    ],
    "nothing-to-link-on": [
        Remedy("Leave out {}, and name those fields' columns with {}.", Option("without"), _ANY_COLUMN)
    ],
    "no-field-column": [Remedy("Name one with {}.", Option("column", "{field}={suggestion}")), _IF_LACKING],
    "unknown-field": [Remedy("Write {}, where FIELD is one of: {fields}.", _ANY_COLUMN)],
    "column-read-twice": [Remedy("Give each its own with {}.", _ANY_COLUMN)],
    "field-is-row-id": [Remedy("Name its own column with {}.", _ITS_COLUMN)],
    "undecodable": [
        Remedy(
            "Save it as UTF-8 or, for a table, name its encoding, such as {}.",
            Option("encoding", "windows-1251"),
            page="Save it as UTF-8, or name its encoding.",
        )
    ],
    "assumed-windows-1252": [Remedy("If it is in another legacy encoding, pass {}.", Option("encoding"))],
    "no-such-sheet": [Remedy("Pass {} with one of: {sheets}.", Option("sheet"))],
    "several-sheets": [Remedy("Choose one with {}.", Option("sheet", among="sheets"))],
    "hidden-rows": [
        Remedy("To leave them out, pass {}.", Option("hidden_rows", "skip")),
        Remedy("To read them too, pass {}.", Option("hidden_rows", "read")),
    ],
    "stray-quote": [
        Remedy(
            "If the file quotes no cells, pass {}.",
            Option("quotes", "text"),
            page="If the file quotes no cells, its quotation marks are ordinary characters.",
        ),
        Remedy("If the marks enclose one cell, pass {}.", Option("quotes", "csv")),
        Remedy("Otherwise close the quotation in that row."),
    ],
    "date-order-undecided": [_EITHER_ORDER],
    "date-order-assumed": [_EITHER_ORDER],
    "date-order-differs": [
        Remedy("If this export has another order, pass {}.", Option("date_order", "{rival}")),
        Remedy("If those dates are typing errors, pass {}.", Option("date_order", "{first}")),
    ],
    "day-numbers-differ": [
        Remedy(
            "Pass {}, {} or {}, whichever this export counts from, or export the dates as YYYY-MM-DD.",
            _EXCEL,
            _SAS,
            _UNIX,
        )
    ],
    "six-digits-undecided": [
        Remedy(
            "If they are whole dates, pass {}, {} or {}.",
            Option("date_order", "ymd"),
            Option("date_order", "dmy"),
            Option("date_order", "mdy"),
        ),
        Remedy("If they are months, export them as YYYY-MM."),
    ],
    "day-numbers-undecided": [
        Remedy(
            "Pass {}, {} or {}, whichever gives the right years, or export the dates as YYYY-MM-DD.",
            _EXCEL,
            _SAS,
            _UNIX,
        )
    ],
    "day-numbers-assumed": [Remedy("If the years are wrong, pass {}.", Option("day_numbers"))],
    "late-timestamps": [
        Remedy("Export the local dates without a time."),
        Remedy("If the days are right as written, pass {}.", _ACCEPT),
    ],
    "impossible-dates": [Remedy("Export it as YYYY-MM-DD, or name another column with {}.", _ITS_COLUMN)],
    "other-calendar": [
        Remedy("Export the dates in the Gregorian calendar."),
        Remedy("To go on with them as they are written, pass {}.", _ACCEPT, when="can_be_accepted"),
    ],
    "impossible-in-order": [Remedy("Pass another {}, or export it as YYYY-MM-DD.", Option("date_order"))],
    "frequent-values": [
        Remedy(
            "To keep what is real, pass {}.",
            _ACCEPT,
            page="That is nearly always right. If those values are real, you can keep them.",
        )
    ],
    "other-script": [
        Remedy("If the other file has the same script, pass {}.", _ACCEPT),
        Remedy("If not, link on a column in Latin letters with {}.", _ITS_COLUMN),
    ],
    "unreadable-field": [Remedy("Or name another column with {}.", _ITS_COLUMN)],
    "repeated-id": [
        Remedy(
            "Give each row its own ID, or name another column with {}. If rows with one ID are one person, name the "
            "ID column as {} too.",
            Option("id_column"),
            Option("person_column"),
            page="Choose a column that has a different value in each row. If rows with one ID are one person, make it "
            "the person column too.",
            unless="parts",  # which name the cause, and have their own remedies
        )
    ],
    "not-a-person-column": [
        Remedy(
            "Name a column with one value for each person, such as a patient number, or leave out {}.",
            Option("person_column"),
            page="Choose a column with one value for each person, such as a patient number, or none.",
        )
    ],
    "equal-records": [
        Remedy(
            "If they are placeholders for unknown people, they will be linked wrongly: {} shows frequent values.",
            _CHECK,
        )
    ],
    "large-file": [
        Remedy(
            "{} with {} finds 99.5% of its pairs, or the {} that you give, sooner.",
            _INVITE,
            Option("method", "lsh"),
            Option("recall"),
            page="A new project can choose the faster search.",
        )
    ],
    # Drafts and checks
    "draft-no-id": [Remedy("Name the file's with {}.", Option("id_column", "HEADER")), Remedy(_IF_NO_IDS, _NUMBERED)],
    "draft-sex-as-numbers": [
        Remedy("To use letters instead, if 1 is male and 2 female, draft again with {}.", _TO_LETTERS)
    ],
    "draft-personal-number": [
        Remedy("If the other owner holds the very same numbers, add it to the fields: nothing links better.")
    ],
    "rows-of-people": [Remedy("To link people and not rows, pass {}.", Option("person_column", "{header}"))],
    "id-is-person": [Remedy("Pass {}.", Option("person_column", "{header}"))],
    "repeated-people": [
        Remedy(
            "If a column says which rows are one person, name it with {}. If none does, {} finds the duplicates and "
            "gives you such a column. If they are different people, add fields.",
            Option("person_column", "HEADER"),
            _DEDUPE,
            page="If a column says which rows are one person, choose it. If none does, find the duplicates at the "
            "foot of this page.",
        )
    ],
    "few-tags": [
        Remedy(
            "If a person has several rows, name the column that says so with {}. Otherwise link on more fields.",
            Option("person_column", "HEADER"),
            page="If a person has several rows, choose the column that says so. Otherwise link on more fields.",
        )
    ],
    "field-empty": [_IF_LACKING, _IF_WRONG_COLUMN],
    "often-missing": [_IF_WRONG_COLUMN, _IF_LACKING, _IF_RIGHT],
    "sex-as-numbers": [
        Remedy("If they have letters, and 1 is male and 2 female here, pass {}.", _TO_LETTERS),
        _IF_RIGHT,
    ],
    "sex-not-letters": [
        Remedy("If 1 is male and 2 female in this file, pass {}.", _TO_LETTERS),
        _IF_WRONG_COLUMN,
        _IF_RIGHT,
    ],
    "sex-not-numbers": [
        Remedy(
            "If the other owner has 1 for male and 2 for female, pass {}.", Option("recode", "{field}:M=1\n{field}:F=2")
        ),
        _IF_WRONG_COLUMN,
        _IF_RIGHT,
    ],
    "unexpected-values": [
        Remedy("Translate each value with {}.", Option("recode", "{field}:FROM=TO")),
        _IF_WRONG_COLUMN,
        _IF_RIGHT,
    ],
    "unexpected-shapes": [_IF_WRONG_COLUMN, _IF_LACKING, _IF_RIGHT],
    "lost-zeros": [Remedy("Export the column as text, with its zeros."), _IF_RIGHT],
    "rounded-numbers": [Remedy("Export the column again from its source, as text."), _IF_LACKING, _IF_RIGHT],
    "unexpected-years": [
        _IF_WRONG_COLUMN,
        Remedy("If its cells count days, pass {} for 1960, {} for 1970, or {}.", _SAS, _UNIX, _EXCEL),
        Remedy("If its years are of another calendar, such as Nepal's, export them in the Gregorian one."),
        _IF_RIGHT,
    ],
    "earlier-dates": [
        Remedy("If that column has the births, pass {}.", Option("column", "{field}={header}")),
        _IF_RIGHT,
    ],
    "recent-births": [_IF_WRONG_COLUMN, Remedy("If the people are children, pass {}.", _ACCEPT)],
    "wrong-contents": [_IF_WRONG_COLUMN, _IF_LACKING, _IF_RIGHT],
    "names-are-digests": [
        Remedy("Export the names themselves. They never leave this computer, and a digest matches no name."),
        _IF_WRONG_COLUMN,
        Remedy("If every owner has digests that were made in the same way, pass {}.", _ACCEPT),
    ],
    "names-exchanged": [
        Remedy("To exchange them, pass {}.", Option("column", "{columns}"), when="columns"),
        Remedy("Export the names in two columns, or with a comma after the surname.", unless="columns"),
        Remedy("If they are right as they are, pass {}.", _ACCEPT),
    ],
    "sexes-merged": [
        Remedy("Give each sex its own value with {}.", Option("recode", "{field}:FROM=TO")),
        _IF_WRONG_COLUMN,
        Remedy("If those codes all mean one sex, pass {}.", _ACCEPT),
    ],
    "person-column-splits": [
        Remedy("Pass {}.", Option("person_column", "{header}")),
        Remedy("If yours is right as it is, pass {}.", _ACCEPT),
    ],
    "suspicious-values": [
        Remedy("{} shows them.", _CHECK),
        Remedy("If they are placeholders, list them under `missing` in the schema, as the file spells them."),
        _IF_RIGHT,
    ],
    "schema-or-home": [Remedy("Give either {}, or the {} of a project.", Option("schema"), Option("home"))],
    "no-schema-to-check": [Remedy("{} checks the filters before it sends them.", _LINK)],
    # Results
    "out-not-a-file": [Remedy("Name another file.", page="Choose another place.")],
    "out-folder-missing": [Remedy("Make it, or name another file.", page="Choose another place.")],
    "out-not-writable": [Remedy("Name a file in another folder.")],
    "cannot-write": [
        Remedy("Put that right, then run the same command again.", page="Put that right, then try again.")
    ],
    "out-would-overwrite": [Remedy("Name another file.", page="Choose another name.")],
    "out-exists": [Remedy("Move it, or choose another name."), Remedy("To replace it, pass {}.", Option("overwrite"))],
    "file-in-use": [Remedy("Close it, and run the same command again.", page="Close it, and try again.")],
    "result-in-use": [
        Remedy("Close it and run {} again, or give another {}.", _LINK, Option("out")),
        Remedy("The file of records may be left out."),
    ],
    "list-in-use": [Remedy("Close it, and {} writes it with the result, now or when it is run again.", _LINK)],
    "no-report-asked": [Remedy("Name the report's file with {}.", Option("report"))],
    "report-needs-file": [Remedy("Give {} the file that you linked, or leave out {}.", _LINK, Option("report_by"))],
    "links-of-equal-records": [
        Remedy(
            "In a new project, give {} if a person has several rows ({} can make such a column), and list any "
            "stand-ins for unknown people under `missing` in the schema.",
            Option("person_column"),
            _DEDUPE,
            page="In a new project, choose a person column if a person has several rows.",
        )
    ],
    "crowds-left-out": [
        Remedy(
            "Look for frequent values with {}, and list them under `missing` in the schema of a new project.", _CHECK
        )
    ],
    "fields-disagree": [Remedy("Each owner can see how its file is read with {} and its {}.", _CHECK, Option("home"))],
    # Exports
    "export-from-pairs": [
        Remedy(
            "To join two files of this project, match the `ref` of one owner's result with the `partner_ref` of the "
            "other's."
        ),
        Remedy("For pseudonyms, start a study: {} with {}.", _INVITE, Option("result", "keys")),
    ],
    "no-keys-yet": [Remedy("Run {} first.", _LINK)],
    "nothing-kept": [Remedy("Name at least one with {}.", Option("keep", "HEADER"), page="Tick at least one.")],
    "not-kept": [Remedy("Add {}, or leave it out of {}.", Option("keep", "{header}"), Option("disclose"))],
    "column-identifies": [
        Remedy(
            "Leave it out or, if the recipient may have it, pass {}.",
            Option("disclose", "{headers}"),
            page="Leave it out, or confirm below that the recipient may have it.",
        )
    ],
    "ids-misplaced": [
        Remedy("Export the file again from its source."),
        Remedy("If a column is not what its header says, pass {}.", _WITHOUT, when="field"),
        Remedy("If a column is not what its header says, pass {}.", Option("without", "FIELD"), unless="field"),
    ],
    "rows-of-others": [
        Remedy("Put their IDs right."),
        Remedy("If the rows are right and the linked ones were wrong, {} them first.", _LINK),
        Remedy("To export the other rows, pass {}.", Option("yes")),
    ],
    "rows-unchecked": [
        Remedy("Make sure that no ID has been shifted or reused."),
        Remedy(
            "If the file has names or dates of birth, say how to read them, with {}, {} or {}. You need not keep them.",
            Option("column"),
            Option("recode"),
            Option("day_numbers"),
        ),
    ],
    "nothing-to-export": [Remedy("If they are in another column, name it with {}.", Option("id_column", "HEADER"))],
    "unit-not-asked": [
        Remedy("Try again when it is back."),
        Remedy("If you are sure that this is the newest copy of your home, pass {}.", Option("yes")),
    ],
    "later-run": [
        Remedy(
            "For the latest person keys, run {} without a file, and export again.",
            _LINK,
            page="Get the current person keys, and export again.",
        )
    ],
    # Homes
    "home-not-made": [Remedy("Give another {}.", Option("home"))],
    "home-damaged": [Remedy("To erase what is left of it, run {} with {}.", _DELETE, Option("local"))],
    "unreadable-file": [
        Remedy("Put that right, then run the same command again.", page="Put that right, then try again.", when="home")
    ],
    "keys-damaged": [
        Remedy(
            "Restore the whole home from a backup, or run the same command again to go on without it.",
            page="Restore the whole home from a backup, or try again to go on without it.",
        ),
        Remedy(
            "The keys are then fetched afresh, but the list of changed keys may have gaps, so first copy your last "
            "result and its changes."
        ),
    ],
    "no-project": [
        Remedy("Give the {} that you gave to {} or {}, or run one of them first.", Option("home"), _INVITE, _JOIN)
    ],
    "home-in-use": [
        Remedy(
            "Carry on there with {}, end that project with {}, or give another {}.",
            _LINK,
            _DELETE,
            Option("home"),
            page="Give the new project another name.",
        )
    ],
    "invited-already": [
        Remedy("For a new project, give another {}.", Option("home"), page="For a new project, choose another name.")
    ],
    "no-passphrase": [
        Remedy("Set PIVOTLINK_PASSPHRASE or run the command in a terminal. In Python, pass `passphrase`.", page="")
    ],
    "home-unprotected": [
        Remedy(
            "To encrypt it, run {}. Back it up too: top-ups and withdrawals need it.",
            _SET_PASSPHRASE,
            page="You can give it one under Settings. Back the folder up too: top-ups and withdrawals need it.",
        )
    ],
    "sealed-elsewhere": [Remedy("Use that copy as {}.", Option("home"))],
    # Starting
    "schema-or-bits": [
        Remedy("Give either {}, or {} for filters that were made elsewhere.", Option("schema"), Option("external_bits"))
    ],
    "needs-filters": [
        Remedy("Leave that out.", page="Take that out of the schema file."),
        Remedy(
            "Or, if you would trust the linkage unit with the names, pass {}.",
            _FILTERS,
            page="Or, if you would trust the linkage unit with the names, choose Bloom filters under Privacy.",
        ),
    ],
    "profiles-differ": [
        Remedy(
            "Leave out {}, or take the profile out of the schema.",
            Option("profile"),
            page="Choose the schema's under Privacy, or take the profile out of the schema file.",
        )
    ],
    "profile-with-bits": [Remedy("Leave out either {} or {}.", Option("profile"), Option("external_bits"))],
    "profile-of-project": [Remedy("Leave out {}.", Option("profile"))],
    "hand-out-key": [
        Remedy(
            "{} and {} do that for those who have joined.",
            _STATUS,
            _LINK,
            page="This page does that by itself while the project is open.",
        )
    ],
    "invitation-too-long": [Remedy("Give the line that {} printed.", _INVITE)],
    "no-invitation": [
        Remedy("The inviter gets it from {}.", _INVITE, page="Ask the owner who started the project for it.")
    ],
    # The network
    "proxy-and-none": [Remedy("Give either {} or {}.", Option("proxy"), Option("no_proxy"))],
    "bad-proxy": [
        Remedy(
            "Name another with {}, or pass {}.",
            Option("proxy", "URL"),
            Option("no_proxy"),
            page="Choose another way under Network settings.",
        )
    ],
    "proxy-password": [
        Remedy(
            "Give them with {}. If it takes only your Windows sign-in, see docs/commands.md.",
            Option("proxy", "http://USER:PASSWORD@HOST:PORT"),
            page="Give them under Network settings, as in http://USER:PASSWORD@HOST:PORT.",
        )
    ],
    "proxy-refused": [
        Remedy(
            "If the linkage unit is inside your network, pass {}.",
            Option("no_proxy"),
            page="If the linkage unit is inside your network, choose no proxy under Network settings.",
        )
    ],
    "unit-away": [
        Remedy(
            "Check the URL and that the server is running, then run the same command again: it carries on where it "
            "stopped.",
            page="Check the address and that the server is running, then try again: it carries on where it stopped.",
        ),
        Remedy(
            "If your network needs a proxy, name it with {}.",
            Option("proxy", "URL"),
            page="If your network needs a proxy, name it under Network settings.",
        ),
    ],
    "unit-away-by-proxy": [
        Remedy(
            "Check the URL, the proxy and that the server is running, then run the same command again: it carries on "
            "where it stopped.",
            page="Check the address, the proxy and that the server is running, then try again: it carries on where it "
            "stopped.",
        ),
        Remedy(
            "To go another way, pass {} or {}.",
            Option("proxy", "URL"),
            Option("no_proxy"),
            page="You can choose another way under Network settings.",
        ),
    ],
    "large-request-lost": [
        Remedy("Try again: it carries on where it stopped."),
        Remedy("If this goes on, ask whoever runs a proxy or a firewall on the way to allow requests of 8 MiB."),
    ],
    "large-request-barred": [
        Remedy(
            "A proxy or a firewall seems to limit the size of requests. Ask your network's administrators and the "
            "linkage unit's operator to allow 8 MiB. Then try again: it carries on where it stopped."
        )
    ],
    "not-a-unit": [
        Remedy("Check the URL, and any proxy on the way.", page="Check the address, and any proxy on the way.")
    ],
    "unknown-reply": [
        Remedy(
            "Check that the URL is that of a linkage unit, and that your Pivotlink is as new as the server's.",
            page="Check that the address is that of a linkage unit, and that your Pivotlink is as new as the server's.",
        )
    ],
    "not-tls": [Remedy("Check the URL's scheme and port.", page="Check the address's scheme and port.")],
    "not-deleted": [
        Remedy(
            "If the linkage unit is gone for good, {} with {} erases your home without it.", _DELETE, Option("local")
        )
    ],
    "plain-http": [
        Remedy(
            "Use an https:// URL, or pass {} if you trust the whole network.",
            Option("allow_http"),
            page="Use an address that starts with https://, or allow plain HTTP under Network settings.",
        )
    ],
    "untrusted-certificate": [
        Remedy(
            "If the linkage unit uses a private certificate authority, give {} or {} its {}.",
            _INVITE,
            _JOIN,
            Option("ca_file"),
            page="If the linkage unit has a private certificate authority, give its certificate under Network "
            "settings when you start or join a project.",
        )
    ],
    "invalid-certificate": [
        Remedy(
            "Check the URL and this machine's clock, and then tell the linkage unit's operator.",
            page="Check the address and this machine's clock, and then tell the linkage unit's operator.",
        )
    ],
    "damaged-download": [
        Remedy(
            "Run the same command again. If that fails too, tell the operator, and whoever runs any proxy on the way.",
            page="Try again. If that fails too, tell the operator, and whoever runs any proxy on the way.",
        )
    ],
    # Linking
    "waiting": [Remedy("You can stop with Ctrl-C, and run the same command later.", page="")],
    "wait-ran-out": [Remedy("Run the same command later: it carries on where it stopped.", page="")],
    "person-for-filters": [Remedy("Leave out {}.", Option("person_column"))],
    "no-file": [Remedy("Give {} the file to link.", _LINK)],
    "file-changed": [
        Remedy(
            "When the file is final, run the same command again.",
            page="When the file is final, try again.",
            when="was_uploading",
        )
    ],
    "check-again": [Remedy("Check it again, or choose it where it is now.")],
    "over-max-records": [
        Remedy(
            "Link fewer, or start a new project with a higher {}.",
            Option("max_records"),
            page="Link fewer people, or start a new project.",
        )
    ],
    "already-sealed": [
        Remedy(
            "For the result of what was sent, run {} without a file. To link this file, start a new project.",
            _LINK,
            page="To link this file, start a new project.",
        )
    ],
    "not-standing": [
        Remedy("Leave out {} and {}.", Option("replace"), Option("readmit")),
        Remedy("A new project stands if {} is given {}.", _INVITE, Option("standing")),
    ],
    "corrections-need-standing": [Remedy("A new project stands if {} is given {}.", _INVITE, Option("standing"))],
    "corrections-refused": [Remedy("Mend those lines. A line with the decision 'none' takes an earlier one back.")],
    "left-out": [
        Remedy(
            "To let people back in, list their IDs for {}.",
            Option("readmit"),
            page="To let people back in, list their IDs when you send a top-up.",
        )
    ],
    "plan-stops": [Remedy("If the file is right, pass {}.", Option("yes"))],
    "undo-brings-back": [
        Remedy("Link all your right rows with {}.", Option("replace"), page="Send a file of all your right rows.")
    ],
    "plan-changed": [Remedy("Look at the plan again.")],
    "drops-many": [
        Remedy("Check that the export is whole."),
        Remedy(
            "If you gave {}, leave it out to add the file's rows to the others.",
            Option("replace"),
            page="To add its rows to the others, send it as new and corrected rows.",
        ),
    ],
    "not-all-rows": [Remedy("Send a file of all your rows, and not a top-up.")],
    "ids-reused": [Remedy("Check that the IDs have not shifted or been numbered afresh, and give new people new IDs.")],
    "many-changed": [Remedy("Check that no column has been sorted or moved apart from the others.")],
    "person-values-lost": [Remedy("Export the file again, with its person column filled.")],
    "cut-short": [Remedy("Export or copy the file again.")],
    "sent-before": [Remedy("Check that it is your latest export.")],
    "other-source": [Remedy("Check that it is your own file, with the IDs that you have always used.")],
    "column-changed": [
        Remedy("Leave out that {} or {}, or pass it the header {header}.", Option("id_column"), Option("person_column"))
    ],
    "person-column-added": [
        Remedy("Leave out {}, or link a file of all your rows with {}.", Option("person_column"), Option("replace"))
    ],
    "filters-need-replace": [Remedy("If this one does, pass {}.", Option("replace"))],
    "no-submissions-left": [
        Remedy(
            "You can still {} people. To link more, ask the inviter to raise the cap with {}.",
            _WITHDRAW,
            _AMEND,
            page="You can still withdraw people. To link more, ask the inviter to raise the cap by an amendment.",
        )
    ],
    "nobody-sent": [Remedy("Leave their rows out of the file that you give to {}.", _LINK)],
    "nobody-withdrawn": [Remedy("Leave out {}.", Option("readmit"))],
    "withdrawal-too-early": [Remedy("Leave those people's rows out of the file that you give to {}.", _LINK)],
    "withdrawal-too-late": [
        Remedy(
            "Remove those people's lines from your result. Or run {}, which deletes a project of pairs for both "
            "owners, and start a new one without them.",
            _DELETE,
        ),
        Remedy("A new project takes withdrawals if {} is given {}.", _INVITE, Option("standing")),
    ],
    "out-of-step": [
        Remedy(
            "Use the newest copy as {}. If that is lost, give {} all your rows, with {}.",
            Option("home"),
            _LINK,
            Option("replace"),
            page="Use the newest copy of this project's folder. If that is lost, send a file of all your rows, and "
            "let it replace the earlier ones.",
        )
    ],
    "unit-behind": [
        Remedy(
            "To send it what it has lost, run {} with {} and no file.",
            _LINK,
            Option("yes"),
            page="Send it what it has lost. That loses no person key, and brings back nobody who has withdrawn.",
        )
    ],
    "caught-up": [
        Remedy(
            "Give {} every list since then again, and list for {} whoever should come back.",
            _WITHDRAW,
            Option("readmit"),
            page="Withdraw the people of every list since then again.",
        )
    ],
    "terms-differ": [
        Remedy(
            "Delete the project with {}, and tell the other owner and the unit's operator.",
            _DELETE,
            page="Delete the project, and tell the other owner and the linkage unit's operator.",
        )
    ],
    "invitation-lapsed": [
        Remedy("Run {}, and invite again.", _DELETE, page="Delete the project, and start a new one.")
    ],
    "upload-lost": [
        Remedy(
            "Delete the project with {}, and start a new one.", _DELETE, page="Delete the project, and start a new one."
        )
    ],
    "locked-out": [
        Remedy(
            "With a new invitation, use {} in a new home. {} erases this one.",
            _JOIN,
            _DELETE,
            page="With a new invitation, join as a new project, and delete this one.",
        )
    ],
    "amendment-awaits-you": [
        Remedy("Read it with {}. If you agree, use {}.", _STATUS, _ACCEPT_AMENDMENT, page="Read it before you accept.")
    ],
    "study-shortened": [Remedy("If you did not mean that, propose a greater number before the others accept.")],
    "amendment-lost": [
        Remedy("The inviter must propose it again, with {}.", _AMEND, page="The inviter must propose it again.")
    ],
    "key-not-handed-on": [
        Remedy(
            "A new proposal with {} voids these invitations.", _AMEND, page="A new proposal voids these invitations."
        )
    ],
    "withdraw-again": [
        Remedy("Give those lists to {} again.", _WITHDRAW, page="Withdraw the people on those lists again.")
    ],
    "project-gone": [
        Remedy(
            "To start again, clear your home with {}, and use a new invitation.",
            _DELETE,
            page="Delete it here too. To link again, start a new project or ask for a new invitation.",
        )
    ],
    "project-done-and-gone": [
        Remedy(
            "Your matches are still in your home: {} writes them, {} erases them.",
            _LINK,
            _DELETE,
            page="Your result is still here.",
        )
    ],
}

COMMAND_LINE = Face(CATALOGUE, as_flags, as_command)
PYTHON = Face(CATALOGUE, as_argument, as_function)
