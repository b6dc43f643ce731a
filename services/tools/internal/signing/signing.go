// Package signing signs what is sent to a connection, and checks the signatures of webhooks.
package signing

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
)

// tolerance is how old a signed time may be, as in Standard Webhooks.
const tolerance = 5 * time.Minute

// standard takes a secret in the form of Standard Webhooks, or else any text as it is.
func standard(secret string) (*standardwebhooks.Webhook, error) {
	if strings.HasPrefix(secret, "whsec_") {
		return standardwebhooks.NewWebhook(secret)
	}
	return standardwebhooks.NewWebhookRaw([]byte(secret))
}

// Sign adds the headers of Standard Webhooks.
func Sign(secret, id, body string, header http.Header) error {
	signer, err := standard(secret)
	if err != nil {
		return err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, []byte(body))
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}

var errMismatch = errors.New("the signature does not match")

// Verify returns the id of a genuine delivery. Only what is signed goes into that, so a replay
// cannot pass for a new delivery.
func Verify(secret string, request *toolsv1.VerifySignatureRequest) (id string, err error) {
	header, body := http.Header{}, request.GetBody()
	for name, value := range request.GetHeaders() {
		header.Set(name, value)
	}
	id = fmt.Sprintf("%x", sha256.Sum256(body))
	switch request.GetSignature() {
	case toolsv1.Signature_SIGNATURE_GITHUB:
		return id, match(secret, "", body, strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256="))
	case toolsv1.Signature_SIGNATURE_STRIPE:
		// The body of a retry may differ, but for its id.
		parts, _ := url.ParseQuery(strings.ReplaceAll(header.Get("Stripe-Signature"), ",", "&"))
		if sent, _ := strconv.ParseInt(parts.Get("t"), 10, 64); time.Since(time.Unix(sent, 0)).Abs() > tolerance {
			return "", errors.New("the signature has no time, or one more than five minutes off")
		}
		return cmp.Or(gjson.GetBytes(body, "id").Str, id), match(secret, parts.Get("t")+".", body, parts["v1"]...)
	default:
		verifier, err := standard(secret)
		if err != nil {
			return "", err
		}
		return header.Get(standardwebhooks.HeaderWebhookID), verifier.Verify(body, header)
	}
}

func match(secret, prefix string, body []byte, signatures ...string) error {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	wanted := mac.Sum(nil)
	for _, signature := range signatures {
		if given, _ := hex.DecodeString(signature); hmac.Equal(given, wanted) {
			return nil
		}
	}
	return errMismatch
}
