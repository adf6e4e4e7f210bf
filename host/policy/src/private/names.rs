//! Guesses from names and types which columns hold personal data or credentials.
//!
//! Names are compared in lower case, with umlauts spelled out.

/// Sensitive anywhere in a name, which finds them in German compounds and in `emailaddress`.
const STEMS: &str = "email mailadresse phone telefon rufnummer mobilnummer handynummer faxnummer \
    firstname lastname fullname surname givenname familyname middlename maidenname vorname \
    nachname familienname birth geburt address adresse anschrift street strasse hausnummer \
    postcode postalcode zipcode postleitzahl password passwd passphrase passwort kennwort apikey \
    privatekey accesskey secretkey creditcard cardnumber cardholder kreditkarte kartennummer \
    accountnumber bankaccount routingnumber kontonummer kontonr kontoinhaber bankverbindung \
    socialsecurity sozialversicherung versichertennummer passport reisepass ausweis \
    taxnumber steuernummer steuerident driverslicense driverlicense fuehrerschein salary gehalt \
    sessionkey sessiondata activationkey hmackey signingkey encryptionkey licensekey authcode recoverycode backupcode \
    credential useragent diagnos allergi religion konfession ethnic geschlecht staatsangehoerigkeit nationality";

/// Sensitive only as whole words.
const WORDS: &str = "mail tel fax mobile mobil handy dob zip plz addr ip iban bic ssn cvv cvc pin \
    pwd pass otp totp salt secret token wage income lohn einkommen gender sex latitude \
    longitude";

/// A name that ends like this describes or points to the sensitive thing without holding it.
const ABOUT_IT: &str = "id uuid count counter anzahl type typ kind status at am on verified confirmed enabled method mode \
    format length limit ttl lifetime expires expiry required policy algorithm endpoint";
/// The same at the start of a name.
const COUNTING: &str = "num is has can allow require max min total";
const LOGINS: &str =
    "username userlogin login loginname nickname nicename usernicename screenname benutzername";
/// Where people write about themselves and others.
const FREE_TEXT: &str = "note notes notiz comment comments kommentar remark remarks bemerkung message nachricht body bio \
    feedback reason";
/// Parts of an address that have ordinary names.
const IN_ADDRESSES: &str = "line name searchtext";

const TYPES: &str = "inet cidr macaddr macaddr8 geography";

/// Tables in which a plain `name` is a person's.
const PEOPLE: &str = "customer user person people employee member patient contact client student \
    staff applicant guest author account profile card kunde benutzer nutzer mitarbeiter mitglied kontakt schueler bewerber";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Whether people are known by the column's values, so that support would look them up.
pub fn is_login(column: &str) -> bool {
    let name = name_words(column).concat();
    listed(LOGINS, &name)
        || ["email", "emailaddress", "mail", "username"].iter().any(|it| name.ends_with(it))
}

pub fn is_free_text(column: &str) -> bool {
    let words = name_words(column);
    let is_wording = |last: &String| listed(FREE_TEXT, last) || listed("text content html", last);
    words.iter().any(|word| listed(FREE_TEXT, word)) && words.last().is_some_and(is_wording)
}

pub fn looks_private(table: &str, column: &str, data_type: &str) -> bool {
    let within = |list: &str, text: &str| list.split(' ').any(|stem| text.contains(stem));
    let data_type = data_type.to_lowercase();
    if listed(TYPES, data_type.split(['(', '[']).next().unwrap_or_default()) {
        return true;
    }
    let (words, table) = (name_words(column), name_words(table).concat());
    let Some(last) = words.last() else { return false };
    if data_type.starts_with("bool") || data_type == "tinyint(1)" {
        return false;
    }
    let name = words.concat();
    if ["nationalid", "passportid", "taxid", "steuerid"].iter().any(|number| name.ends_with(number))
    {
        return true;
    }
    let is_about_it = listed(ABOUT_IT, last) || (words.len() > 1 && listed(COUNTING, &words[0]));
    let is_time = ["date", "time"].iter().any(|it| data_type.starts_with(it));
    if (is_about_it || is_time) && !within("birth geburt dob", &name) {
        return false;
    }
    let is_persons_name = ["name", "displayname"].contains(&name.as_str())
        && within(PEOPLE, &table)
        || name
            .strip_suffix("name")
            .is_some_and(|whose| within(PEOPLE, whose) && whose != "client");
    let is_in_address = within("address adresse", &table) && listed(IN_ADDRESSES, &name);
    is_persons_name
        || is_in_address
        || listed(LOGINS, &name)
        || within(STEMS, &name)
        || words.iter().any(|word| listed(WORDS, word))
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
            customer_name Steuer-ID resetToken";
        for column in columns.split(' ') {
            assert!(looks_private("orders", column, "text"), "{column}");
        }
        assert!(
            looks_private("Kunden", "Name", "text") && looks_private("visits", "origin", "INET")
        );
    }

    #[test]
    fn ordinary_columns_are_left_alone() {
        let columns = "id name title description shipping hotel total address_id email_verified_at \
            phone_type tokens_used mailing_list_id product_name Bestellnummer Menge Hauptlager";
        for column in columns.split(' ') {
            assert!(!looks_private("products", column, "text"), "{column}");
        }
        assert!(!looks_private("users", "wants_email", "boolean"));
    }
}
