"""Find a failure message's symptom: the kind of problem it points to. The judge weighs it; it decides nothing alone."""

import re

_MACHINE = r"(?:device|board|dut|probe|target board|emulator|simulator|container|docker|vm|runner|agent|browser|chrome)"
_COULD_NOT = r"(?:could ?n[o']t|can ?not|can't|failed to|unable to|error while|timed out waiting (?:for|to))"

# The first match wins: an import that fails for lack of disk space points to the machine.
_PATTERNS = {
    symptom: re.compile(pattern, re.IGNORECASE)
    for symptom, pattern in {
        "machine": r"no space left|not enough (?:disk )?space|disk (?:is )?(?:full|quota)|read-only file ?system"
        r"|input/output error|disk i/o error|stale (?:nfs )?file handle|cannot allocate memory|oom.?kill"
        r"|\be(?:nospc|rofs|dquot|nodev|nomem)\b|no such device|serial\.?exception|session ?not ?created"
        r"|\bflash(?:ing)? (?:has )?(?:fail|error|time)|errimagepull|imagepullbackoff"
        r"|docker (?:daemon|environment)"
        rf"|\bno {_MACHINE}s?(?:/\w+)? (?:\w+ )?(?:found|available|attached|connected|detected)"
        rf"|\b{_MACHINE}(?: '?[\w#:./-]{{1,40}}'?)? (?:is |was |has )?(?:not (?:found|ready|responding|connected)"
        r"|offline|issue|disconnected|unavailable|unresponsive|lost|(?:failed to|did not) (?:start|boot|respond))"
        rf"|{_COULD_NOT} (?:be )?(?:flash|boot\b|provision|pull (?:\w+ )?image|open (?:serial )?port"
        rf"|(?:start|launch|open|reach|reset|program|connect to) (?:the |an? )?{_MACHINE}\b)"
        rf"|lost (?:communication|connection) (?:with|to) (?:the )?{_MACHINE}\b|{_MACHINE} start-?up (?:fail|time)",
        "code": r"\b(?:import|modulenotfound|attribute|name|unboundlocal|syntax|indentation|type|reference|nomethod"
        r"|load|nosuch(?:method|field)|noclassdeffound|abstractmethod|notimplemented)error\b"
        r"|\b(?:classnotfound|classcast|missingmethod|typeload)exception|cannot find (?:module|symbol)"
        r"|undefined (?:symbol|reference|method)|is not (?:defined|a function)|no module named|has no attribute"
        r"|cannot import|unexpected keyword|compil(?:e|ation) (?:error|fail)|collection failure"
        r"|\b(?:deprecation|future)warning",
        "network": r"connect(?:ion)? ?(?:refused|reset|aborted|error|exception|timeout|timed out)|\bdns\b"
        r"|name resolution|name or service not known|unknown ?host|(?:could not|unable to) resolve host|getaddrinfo"
        r"|unreachable|no route to host|bad gateway|gateway time|service (?:temporarily )?unavailable"
        r"|too many requests|rate limit|max retries exceeded|already in use|too many open files"
        r"|\be(?:conn\w+|timedout|notfound|ai_again|hostunreach|netunreach|addrinuse)\b",
    }.items()
}
SYMPTOMS = tuple(_PATTERNS)
# Many races show up as a value that is not there yet, so a missing value does not point to the code.
_MISSING_VALUE = re.compile(r"NoneType|of (?:undefined|null)|for nil")


def symptom_of(line: str) -> str:
    """Return one of SYMPTOMS, or an empty string."""
    found = next((symptom for symptom, pattern in _PATTERNS.items() if pattern.search(line)), "")
    return "" if found == "code" and _MISSING_VALUE.search(line) else found
