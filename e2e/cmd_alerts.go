package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// posted waits until $HOST has had a POST below /post/ that matches, as its path and its body. With -count it demands so many now.
func (s *script) posted(args []string) error {
	flags := newFlags()
	count := flags.Int("count", -1, "")
	if flags.Parse(args) != nil || flags.NArg() != 1 {
		return errUsage
	}
	want, err := regexp.Compile(flags.Arg(0))
	if err != nil {
		return err
	}
	return Eventually(func() error {
		all := s.host.Posts()
		found := len(slices.DeleteFunc(slices.Clone(all), func(post string) bool { return !want.MatchString(post) }))
		err := fmt.Errorf("%d matches for %#q in:\n%s", found, want, strings.Join(all, "\n"))
		switch {
		case *count >= 0 && found != *count:
			return hopeless{err}
		case *count < 0 && found == 0:
			return err
		}
		return nil
	})
}

// push calls a webhook as GitHub does, and demands a status.
func (s *script) push(args []string) error {
	if len(args) != 3 {
		return errUsage
	}
	const body = `{"ref":"refs/heads/main"}`
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, args[0], strings.NewReader(body))
	if err != nil {
		return err
	}
	signer := hmac.New(sha256.New, []byte(args[1]))
	signer.Write([]byte(body))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"push"}, "X-Hub-Signature-256": {"sha256=" + hex.EncodeToString(signer.Sum(nil))}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if strconv.Itoa(response.StatusCode) != args[2] {
		return fmt.Errorf("the answer is %s", response.Status)
	}
	return nil
}
