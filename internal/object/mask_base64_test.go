package object

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestMaskFindsASecretWithinBase64(t *testing.T) {
	var secrets Secrets
	secrets.Add("hunter2")
	// Each length of the prefix gives the secret other letters.
	for length := range 4 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("u", length) + ":hunter2!"))
		if got := secrets.Mask("Basic " + encoded + ", dW5yZWxhdGVk"); got != "Basic "+Masked+", dW5yZWxhdGVk" {
			t.Errorf("after %d letters: got %q", length, got)
		}
	}
}
