//! Guesses from names and types which columns hold personal data or credentials.
//!
//! Names are compared in lower case, with umlauts spelled out.

/// What a name and a type say about a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Harmless,
    /// It has a private word, but may only be about that, as `email_signature` is.
    Possible,
    /// It ends in one, and is private unless it is a mere switch, as `send_email` may be.
    Likely,
    /// It is private whatever its values are.
    Certain,
}

/// Facts about a person that have few possible values. They are found anywhere in a name.
const TRAITS: &str = "birth geburt salary gehalt diagnos allergi religion konfession ethnic geschlecht \
    staatsangehoerigkeit nationality marital disabilit";
const TRAIT_WORDS: &str =
    "dob bday gender sex wage income lohn einkommen latitude longitude lat lng lon";

/// Private anywhere in a name, which finds them in German compounds and in `emailaddress`.
const STEMS: &str = "email mailadresse phone telefon rufnummer mobilnummer handynummer faxnummer \
    firstname lastname fullname realname legalname surname givenname familyname middlename maidenname vorname \
    nachname familienname address adresse anschrift street strasse hausnummer housenumber \
    postcode postalcode zipcode postleitzahl password passwd passphrase passwort kennwort \
    creditcard cardnumber ccnumber cardholder kreditkarte kartennummer idnumber idcard nationalinsurance \
    accountnumber bankaccount routingnumber kontonummer kontonumber kontonr kontoinhaber bankverbindung \
    socialsecurity sozialversicherung versichertennummer passport reisepass ausweis \
    taxnumber steuernummer steuerident driverslicense driverlicense fuehrerschein \
    contactnumber sortcode bankcode taxvat vatnumber cclast ccexp cardlast cardexp maskedcc passcode \
    sessiondata credential useragent encrypted ciphertext securityanswer";
/// Private only as whole words.
const WORDS: &str = "mail tel fax mobile mobil handy msisdn zip plz addr ip ips iban bic ssn cvv cvc pin \
    adr blz pw pwd pass otp totp salt secret secrets token cookie cookies";
const NATIONAL_IDS: &str = "nationalid passportid taxid steuerid";

/// One of these before one of [`KEYS`] names a credential.
const UNLOCKING: &str = "access activation api app auth authorization backup client confirm confirmation consumer \
    encryption feed hmac invitation invite license login master private recover recovery remember reset rss scratch \
    secret secure security session signing unlock unsubscribe verification";
const KEYS: &str = "key keys code codes hash digest";
/// After a private word, these say only in which form it is kept.
const FORMS: &str = "hash hashed digest number no nr line code value text enc plain raw normalized canonical lower \
    confirmation change old new temp hint answer salt data key list json of v long int bin";

/// A name that ends like this describes or points to the private thing without holding it.
const ABOUT_IT: &str = "id ids uuid count counter anzahl type typ kind status at am on verified confirmed enabled method \
    mode format length limit ttl lifetime expires expiry required policy algorithm algo endpoint \
    host port engine provider driver protocol template frequency";
/// The same at the start of a name.
const COUNTING: &str = "num is has can allow require max min total";
const LOGINS: &str =
    "username userlogin login loginname nickname nicename usernicename screenname benutzername";

/// Where people write about themselves and others.
const FREE_TEXT: &str = "note notes notiz comment comments kommentar remark remarks bemerkung message msg nachricht body \
    bio feedback reason memo instructions";

const TYPES: &str = "inet inet4 inet6 cidr macaddr macaddr8 geography";

const PEOPLE: &str = "customer user person people employee member patient contact student staff applicant guest \
    subscriber lead admin kunde benutzer nutzer mitarbeiter mitglied kontakt schueler bewerber";
/// What a person can be in a row, besides those.
const ROLES: &str = "author sender recipient owner holder payer payee beneficiary buyer passenger driver signer \
    requester reporter assignee ship shipping billing delivery from to by";
/// Their names are often those of people.
const NAMED_AFTER_PEOPLE: &str = "account profile card bankcard client author identity address";
/// Tables of what a business offers.
const GOODS: &str = "product catalog category article";
/// These usually hold whatever someone or something wrote.
const WRITTEN: &str = "description details content text data payload error exception value params args object changes \
    summary response request headers";
/// Tables of what people have done.
const RECORDS: &str = "log event audit history version job error mail email message notification ticket webhook request \
    activity session";
const CREDENTIAL_TABLES: &str = "session token authtoken key apikey credential secret password invite invitation otp reset verification";
/// What holds the credential in such a table.
const HOLDERS: &str = "key value val code hash digest data payload sid vars selector validator session refresh access";

/// Whether `word` is one of the words of `list`.
pub fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

fn has_stem(list: &str, name: &str) -> bool {
    list.split(' ').any(|stem| name.contains(stem))
}

/// Like [`listed`], also for plurals.
fn is_noun(list: &str, word: &str) -> bool {
    list.split(' ').any(|noun| {
        word.strip_prefix(noun).is_some_and(|end| listed(" s es n", end))
            || word.strip_suffix("ies").is_some_and(|stem| noun.strip_suffix('y') == Some(stem))
    })
}

/// Whether each row of the table is one of `nouns`.
fn is_table_of(nouns: &str, table: &str) -> bool {
    let words = name_words(table);
    let mut heads = words.iter().rev().skip_while(|word| listed("data details info field", word));
    heads.next().is_some_and(|head| is_noun(nouns, head))
}

pub fn is_named_after_people(table: &str) -> bool {
    name_words(table).iter().any(|word| is_noun(PEOPLE, word))
}

pub fn is_named_after_goods(table: &str) -> bool {
    name_words(table).first().is_some_and(|word| is_noun(GOODS, word))
}

pub fn is_written(column: &str) -> bool {
    name_words(column).last().is_some_and(|last| listed(WRITTEN, last))
}

/// For a column of which nothing but the name is known.
pub fn may_hold_anything(column: &str) -> bool {
    let is_role =
        is_person_role(column) && !name_words(column).iter().any(|it| listed("id uuid", it));
    is_free_text(column)
        || is_written(column)
        || is_role
        || name_words(column).iter().any(|it| listed("cc bcc link url", it))
}

pub fn holds_credentials(table: &str) -> bool {
    is_table_of(CREDENTIAL_TABLES, table)
}

/// Whether the name is that of a person's part in a row, as `author` and `approved_by` are.
pub fn is_person_role(column: &str) -> bool {
    let words = name_words(column);
    let mut heads = words.iter().rev().skip_while(|word| listed("id uuid name", word));
    heads.next().is_some_and(|head| is_noun(PEOPLE, head) || listed(ROLES, head))
}

/// Whether the rows are people, or are written by them or about them.
pub fn is_about_people<'c>(table: &str, mut columns: impl Iterator<Item = &'c str>) -> bool {
    name_words(table).iter().any(|word| is_noun(PEOPLE, word) || is_noun(RECORDS, word))
        || columns
            .any(|column| is_person_role(column) || name_words(column).concat() == "accountid")
}

/// Whether people are known by the column's values, so that support would look them up.
pub fn is_login(column: &str) -> bool {
    let name = name_words(column).concat();
    listed(LOGINS, &name)
        || ["emailaddress", "mail", "username"].iter().any(|it| name.ends_with(it))
}

pub fn is_free_text(column: &str) -> bool {
    let words = name_words(column);
    let is_wording = |last: &String| listed(FREE_TEXT, last) || listed("text content html", last);
    words.iter().any(|word| listed(FREE_TEXT, word)) && words.last().is_some_and(is_wording)
}

pub fn hint(table: &str, column: &str, data_type: &str) -> Hint {
    let spelled_out = |word: String| match &*word {
        "no" | "nr" | "num" if !column.to_lowercase().starts_with(&word) => "number".into(),
        "acct" => "account".into(),
        _ => word,
    };
    let (words, data_type) =
        (Vec::from_iter(name_words(column).into_iter().map(spelled_out)), data_type.to_lowercase());
    let (name, base_type) =
        (words.concat(), data_type.split(['(', '[', ' ']).next().unwrap_or_default());
    let is_integer = base_type.contains("int") && !base_type.contains("point");
    let Some(last) = words.last() else { return Hint::Harmless };
    let is_vat_id = ["vatid", "ustid"].iter().any(|it| name.ends_with(it)) && !is_integer;
    let is_place = base_type == "point" && is_named_after_people(table);
    if listed(TYPES, base_type)
        || is_vat_id
        || is_place
        || NATIONAL_IDS.split(' ').any(|it| name.ends_with(it))
    {
        return Hint::Certain;
    }
    let is_switch = data_type.starts_with("bool") || data_type == "tinyint(1)";
    let is_time = ["date", "time"].iter().any(|it| data_type.starts_with(it));
    let is_about_it = (listed(ABOUT_IT, last) && !name.starts_with("marital"))
        || (words.len() > 1 && listed(COUNTING, &words[0]))
        || (words[0] == "id" && is_integer && !listed("idnumber idcard", &name));
    if is_switch || ((is_about_it || is_time) && !has_stem("birth geburt dob", &name)) {
        Hint::Harmless
    } else if has_stem(TRAITS, &name) || words.iter().any(|word| listed(TRAIT_WORDS, word)) {
        Hint::Certain
    } else {
        match by_words(&words).max(by_table(table, column, &words)) {
            Hint::Possible if is_integer || base_type == "enum" => Hint::Harmless,
            Hint::Likely if words.len() > 1 && listed("smallint tinyint enum", base_type) => {
                Hint::Possible
            }
            hint => hint,
        }
    }
}

fn by_words(words: &[String]) -> Hint {
    let name = words.concat();
    let ends_privately = |words: &[String]| {
        let start = words.concat();
        let is_credential = |key| {
            start
                .strip_suffix(key)
                .is_some_and(|it| UNLOCKING.split(' ').any(|word| it.ends_with(word)))
        };
        STEMS.split(' ').any(|stem| start.ends_with(stem))
            || KEYS.split(' ').any(is_credential)
            || words.last().is_some_and(|last| listed(WORDS, last) || has_stem(STEMS, last))
    };
    let forms = words.iter().rev().take_while(|word| listed(FORMS, word)).count();
    let is_persons_name = name.strip_suffix("name").is_some_and(|whose| is_noun(PEOPLE, whose))
        || (words.len() > 1 && name.ends_with("name") && is_person_role(&words.join("_")));
    let is_likely = (0..=forms).any(|left_out| ends_privately(&words[..words.len() - left_out]))
        || is_persons_name
        || listed(LOGINS, &name)
        || words[0] == "encrypted"
        || name.starts_with("ccexp")
        || name.starts_with("cardexp");
    if is_likely {
        Hint::Likely
    } else if has_stem(STEMS, &name) || words.iter().any(|word| listed(WORDS, word)) {
        Hint::Possible
    } else {
        Hint::Harmless
    }
}

/// For names that are private only in some tables.
fn by_table(table: &str, column: &str, words: &[String]) -> Hint {
    let (name, last) = (words.concat(), words.last().map_or("", String::as_str));
    let is_name = listed("name displayname", &name);
    let is_address_line = name == "line" && column.ends_with(['1', '2', '3']);
    if (is_name
        && (is_table_of(PEOPLE, table) || has_stem("address adresse", &table.to_lowercase())))
        || is_address_line
        || (listed("cell fn", &name) && (table.is_empty() || is_named_after_people(table)))
        || (holds_credentials(table) && listed(HOLDERS, last))
    {
        Hint::Likely
    } else if is_name && is_table_of(NAMED_AFTER_PEOPLE, table) {
        Hint::Possible
    } else {
        Hint::Harmless
    }
}

/// Splits at punctuation, digits and camel-case humps.
pub fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut after_lowercase = false;
    for c in name.chars() {
        if after_lowercase && c.is_uppercase() {
            spaced.push(' ');
        }
        after_lowercase = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    let spelled =
        spaced.replace('ä', "ae").replace('ö', "oe").replace('ü', "ue").replace('ß', "ss");
    spelled
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn personal_data_and_credentials_are_found() {
        let columns = "email E-Mail billingAddress2 first_name date_of_birth password_hash IBAN last_login_ip \
            api_key tax_id Straße Geburtsdatum Telefonnummer Führerschein Bruttogehalt PLZ Kundenname \
            customer_name Steuer-ID resetToken activation_code ShipName encrypted_notes \
            account_no sort_code bank_acct vat_id cc_last_4 cc_exp_year last_used_passcode remote_ip_long";
        for column in columns.split(' ') {
            assert!(hint("orders", column, "text") >= Hint::Likely, "{column}");
        }
        for (table, column, data_type) in
            [("Kunden", "Name", "text"), ("visits", "origin", "INET"), ("api_keys", "key", "uuid")]
        {
            assert!(hint(table, column, data_type) >= Hint::Likely, "{column}");
        }
    }

    #[test]
    fn ordinary_columns_are_left_alone() {
        let columns = "id name title description shipping hotel total address_id email_verified_at \
            phone_type tokens_used mailing_list_id product_name Bestellnummer Menge Hauptlager";
        for column in columns.split(' ') {
            assert_eq!(hint("user_groups", column, "text"), Hint::Harmless, "{column}");
        }
        for (column, data_type) in
            [("wants_email", "boolean"), ("id_address", "int"), ("password_attempts", "int")]
        {
            assert_eq!(hint("users", column, data_type), Hint::Harmless, "{column}");
        }
        assert_eq!(hint("users", "email_signature", "text"), Hint::Possible);
    }
}
