//! What private text looks like. A match is only a candidate where a judge follows it.

/// Where a branch has a group, only that is private.
pub const TOKENS: &str = r#"(?x-u)
      -----BEGIN[A-Z\x20]{0,30}\x20PRIVATE\x20KEY(?:\x20BLOCK)?-----
        (?: (?:-{0,4}[^-])*-----END[A-Z\x20]{1,60}----- | [A-Za-z0-9+/=\s]* )
    | xox[a-z][-.][A-Za-z0-9.-]{10,}
    | \b xapp-[A-Za-z0-9-]{10,}
    | \b gh[opsur]_[A-Za-z0-9]{30,}
    | (?:github_pat_|glpat-|pypi-AgE|syt_|sk-ant-|sk-proj-|[sr]k_live_)[A-Za-z0-9_-]{20,}
    | \b (?:npm_|sk-|hf_)[A-Za-z0-9]{32,}
    | \b A[KS]IA[A-Z0-9]{16} \b
    | \b AIza[A-Za-z0-9_-]{35}
    | \b EAA[A-Za-z0-9]{80,}
    | \b 11[0-9a-f]{32} \b
    | \b eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*
    | /services/(T[A-Z0-9]+/B[A-Z0-9]+/[A-Za-z0-9]{16,})
    | ://[^\s/:@]{0,64}:([^\s/"']+|[^\s/0-9][^\s@"']*)@
    | (?i:authorization)\\?["']?\x20?(?::|=>)\x20?\[?\\?["']?(?i:basic|bearer|token)\x20([A-Za-z0-9._~+/=-]{8,})
    | [Bb]earer\x20([A-Za-z0-9._~+/=-]{20,})
    | (?:[Pp]assword|PASSWORD|secret|SECRET|token|TOKEN|api_key|API_KEY|ACCESS_KEY|\bsig)
        =["']?([^\s&"']{6,})
"#;

/// What follows a key in JSON, PHP, Ruby, Python, YAML, hstore, XML or a form. `$bare` is a value without quotes.
macro_rules! keyed_value {
    ($bare:literal) => {
        concat!(
            r#"(?: (?:\\?["']|\]|%5D|\*\*)? (?: ;s:[0-9]+: | ;i: | [\x20\t]*(?:=>|[:=])(?:\*\*)?[\x20\t]* )
                   (?: \[\s*\\?["']([^\]\[]*[^\]\[\s"'\\]) | \\?"((?:[^"\\]|\\[^"])+) | \\?'((?:[^'\\]|\\[^'])+) | "#,
            $bare,
            r#")
                 | :\x20?[|>]?-?\r?\n(?:-\x20|\x20+)([^\r\n]+(?:\r?\n(?:-\x20|\x20+)[^\r\n]+){0,3})
                 | (?:\x20[A-Za-z]+="[^"]*")?>\s*(?:<!\[CDATA\[([^\]]+)|([^<>\s][^<>\r\n]*)\s*</) )"#
        )
    };
}

/// Hashes of passwords, and the value of a telling key.
pub const STORED_SECRETS: &str = concat!(
    r#"(?x-u)
      \$(?:2[abxy]|argon2i?d?|scrypt|[156ySPH])\$[A-Za-z0-9./+=$,]{20,}
    | pbkdf2[a-z0-9_:-]*\$[A-Za-z0-9./+=$]{20,}
    | (?i: pass(?:word|wd|wort|phrase) | kennwort | _pass | pwd | secret | token | sess(?:ion)?_?id | _session | \bcv[vc] | ["'?&](?:pass|pw|pin)
         | (?:api|private|access|account|secret|auth)[_\x20-]?key ) (?i:_?confirmation|_base|_?hash|[0-9])?"#,
    keyed_value!(r#"([^\s"'\\&;,{}\[\]|>*][^\s"'\\&,}\]]{2,})"#)
);

/// The value of a key for a name, an address or a birthday, also in a vCard.
pub const PERSONAL_FIELDS: &str = concat!(
    r#"(?x-u)
      \n(?:item[0-9]+\.)?(?:ADR|BDAY|FN|N|TEL)(?:;[^:\r\n]*)?:([^\r\n]+)
    | (?i: (?:first|last|full|given|family|real|sur|vor|nach)[_\x20]?name | street(?:_?name|_?[12])? | strasse | \bplz | ["']line[12] | address(?:_?line)?_?[12]?
         | (?:zip|post|postal)_?code | birth_?(?:day|date)? | \bdob | salary | passport(?:_?number)? | ["']zip )"#,
    keyed_value!(r#"([^\s"'\\&,{}\[\]|>][^\r\n"&;,)}]*)"#)
);

/// As the value of such a key, these say only that there is none.
pub const NO_VALUES: &str =
    "expired false nil invalid missing none null required true undefined unknown";

pub const LINKS: &str = r#"(?-u)(?:[A-Za-z]{2,12}(?::\\?/\\?/|%3A%2F%2F)|www\.)[^\s"'<>]+"#;

/// Scripts without spaces between their words count only in a part that has no other letters.
pub const EMAILS: &str = r"(?x-u)
    (?: (?:[A-Za-z0-9._%+-]|[\xc3-\xdf][\x80-\xbf]|\\u0[0-4][0-9a-f]{2}) (?:[A-Za-z0-9._%+'-]|[\xc3-\xdf][\x80-\xbf]|\\u0[0-4][0-9a-f]{2})*
      | (?:[\xe0\xe1\xe3-\xed][\x80-\xbf]{2}){1,8} )
    (?:@|%40|\\u0040|&\x2364;|&\x23x40;)
    (?:(?:[A-Za-z0-9\x80-\xff-]|\\u0[0-4][0-9a-f]{2})+\.)+
    (?: (?:[A-Za-z]|[\xc3-\xdf][\x80-\xbf]){2,} | (?:[\xe0\xe1\xe4-\xed][\x80-\xbf]{2}){2,4} )
";

pub const IBANS: &str =
    r"(?-u)(?:[A-Za-z]{2}|[A-Z]{2}\x20)[0-9]{2}(?:(?:[\x20+-]|\xc2\xa0){0,2}[A-Za-z0-9]){11}";

/// The start of a run of digits, with what people put between them.
pub const NUMBERS: &str =
    r"(?-u)[+(]{0,2}[0-9](?:(?:[\x20./()+-]|\\/|\xc2\xa0|\xe2\x80[\x90-\x93\xaf]){0,3}[0-9]){6}";

/// A number of any form behind a word that announces it.
pub const NAMED_PHONES: &str = r#"(?x-u)
    (?: (?i:(?:\b|_|cell|tele)phone|\btel|telefon|(?:\b|_)mobile?|handy|\bfax|whatsapp) | [a-z]{2}(?:Phone|Mobile) )
    (?i:[_\x20]?(?:number|nummer|no|nr)|[12])? (?:\x20is)? (?:\\?";(?:s:[0-9]+|i):)? [\s.:="'\\>\x23\]-]{0,8}
    ( [+(]{0,2}[0-9](?:[\x20./()-]{0,3}[0-9]){6,} )
    | (?:%2[Bb]|\\u002[Bb]|wa\.me/)([1-9][0-9]{7,14})
"#;

pub const IPV4: &str = r"(?-u)[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}";
pub const IPV6: &str = r"(?-u)[0-9A-Fa-f]{0,4}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]*(?:[0-9A-Fa-f]|::)";

/// The head of a string that PHP has serialized, with its length.
pub const PHP_STRINGS: &str = r#"(?-u)s:([0-9]+):\\?""#;
