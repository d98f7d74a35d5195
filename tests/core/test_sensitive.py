import pytest

from longcall.core.sensitive import secret_field

TEXT = {"type": "string"}
SECRET_NAMES = """
    password Password PASSWORD passwd pwd passphrase passcode new_password confirmPassword password2 password_again
    password_confirmation db_password DB_PASS dbpassword smtp_pass sudo_password sign_in_password log_in_password
    password_prod username_and_password api_key apiKey APIKey apikey API-KEY x-api-key openai_api_key OPENAI_KEY
    api_key_staging on_call_api_key aws_secret_access_key secret_key private_key privateKeyPem ssh_private_key
    signing_key license_key service_account_key gemini_key subscription_key token access_token accessToken
    refresh_token id_token bearer_token github_token GH_TOKEN npm-token slack_bot_token personal_access_token
    github_pat auth_token jwt authorization authorization_header session_cookie secret client_secret clientSecret
    webhook_secret credentials credentials_json otp totp_code mfa_code 2fa_code two_factor_code one_time_password
    verification_code recovery_code backup_code pin card_pin pin_code seed_phrase mnemonic card_number cardNumber
    cc_number credit_card credit_card_number card_no cvv cvc cvv2 card_cvv security_code card_expiry
    card_expiration_date iban routing_number bank_account_number
"""
HARMLESS_NAMES = """
    max_tokens maxTokens max_output_tokens num_tokens tokens token_limit token_count token_budget tokenizer
    cost_per_token stop_token eos_token page_token next_page_token pageToken continuation_token pagination_token
    token_name token_type token_ttl token_symbol token_url key sort_key primary_key foreign_key partition_key
    cache_key idempotency_key object_key s3_key issue_key project_key public_key ssh_public_key key_name key_id
    api_key_name api_key_id hotkey keyword keyboard monkey password_length min_password_length password_policy
    passenger passport_country pass_rate bypass compass secret_name secret_id secret_arn secrets_path secretary
    credentials_file credential_type pin_version pinned gpio_pin spin shipping ping card_title card_id wildcard
    discard phone_number order_number account_name credit_limit code zip_code country_code status_code source_code
    seed author username email reason version
"""
SECRET_WORDINGS = [
    "Enter your password",
    "Please enter the password for the database.",
    "Enter your username and password",
    "Type your passphrase to unlock the key",
    "Paste your token",
    "Paste your GitHub personal access token here:",
    "Please enter your API key now",
    "Enter the API key from your dashboard",
    "Provide an OpenAI API key (starts with sk-)",
    "What is your credit card number?",
    "What's the CVV on the back?",
    "Re-enter your password",
    "Confirm your password",
    "Input your API key",
    "Password:",
    "Password for deploy@prod:",
    "Your API key, please",
    "An API key is required to continue",
    "We need your card number to continue",
]
HARMLESS_WORDINGS = [
    "Why is this deploy needed?",
    "Enter the name of the secret",
    "Enter a name for the new API key",
    "Enter the maximum number of tokens",
    "Enter a token limit",
    "Enter the sort key",
    "Enter a reason for the password reset",
    "Do not enter your password here. What is the ticket number?",
    "Never paste a token. Which account is it?",
    "The API key was rotated. Who should be told?",
    "Which user forgot their password?",
    "Password reset: which user?",
    "Give feedback on the token bucket design",
    "What is the price per token?",
    "Type DELETE to remove the API key",
    "Type the project's name to revoke its token",
]


def form(**fields):
    return {"type": "object", "properties": fields}


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_field_named_for_a_secret_is_found(name):
    assert secret_field("Settings", form(host=TEXT, **{name: TEXT})) == name


@pytest.mark.parametrize("name", HARMLESS_NAMES.split())
def test_a_field_that_only_sounds_like_one_passes(name):
    assert secret_field("Settings", form(**{name: TEXT})) is None


@pytest.mark.parametrize("wording", SECRET_WORDINGS)
def test_asking_for_a_secret_in_words_is_found(wording):
    assert secret_field(wording, form(value=TEXT)) == "value"
    assert secret_field("Settings", form(value=TEXT | {"description": wording})) == "value"


@pytest.mark.parametrize("wording", HARMLESS_WORDINGS)
def test_only_mentioning_a_secret_passes(wording):
    assert secret_field(wording, form(value=TEXT)) is None


@pytest.mark.parametrize(
    "field",
    [
        TEXT | {"title": "API Key"},
        TEXT | {"title": "Password (optional)"},
        TEXT | {"description": "Token for the registry"},
        TEXT | {"format": "password"},
        {"type": "integer", "title": "Card number"},
    ],
)
def test_a_title_description_or_format_gives_it_away(field):
    assert secret_field("Settings", form(value=field)) == "value"


@pytest.mark.parametrize(
    "field",
    [
        {"type": "boolean"},
        TEXT | {"enum": ["old", "new"]},
        TEXT | {"oneOf": [{"const": "old", "title": "Old"}]},
        {"type": "array", "items": {"enum": ["old"]}},
    ],
)
def test_a_tick_or_a_choice_cannot_carry_a_secret(field):
    assert secret_field("Enter your password", form(api_key=field)) is None
