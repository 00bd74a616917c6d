package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// chromium is the path of a browser, or "".
var chromium = func() string {
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}()

// A Browser is one tab of a headless Chromium, driven by the DevTools protocol over a pipe.
type Browser struct {
	to      *os.File
	from    *os.File
	answers *bufio.Reader
	session string
	calls   int
	// Faults are the exceptions and the breaches of policy that the page has had.
	Faults []string
}

// params are those of one method of the protocol.
type params = map[string]any

// NewBrowser starts one that ends with the test.
func NewBrowser(t testing.TB) (*Browser, error) {
	in, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer in.Close()
	from, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	// Its helpers may still write while it ends, which t.TempDir would take for a failure.
	profile, err := os.MkdirTemp("", "holdfast-browser-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if cmd.ExtraFiles = []*os.File{in, out}; os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = errors.Join(process.End(syscall.SIGTERM), to.Close(), from.Close(), os.RemoveAll(profile)) })
	b := &Browser{to: to, from: from, answers: bufio.NewReader(from)}
	tab, err := b.call("Target.createTarget", params{"url": "about:blank"})
	if err != nil {
		return nil, err
	}
	attached, err := b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true})
	b.session = attached.SessionID
	return b, errors.Join(err, b.Do("Runtime.enable", nil), b.Do("Log.enable", nil))
}

// answer has what is used of any method's result.
type answer struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

func (b *Browser) call(method string, with params) (answer, error) {
	b.calls++
	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{b.calls, method, with, b.session})
	if err == nil {
		_, err = b.to.Write(append(request, 0))
	}
	for err = errors.Join(err, b.from.SetReadDeadline(time.Now().Add(Patience))); err == nil; {
		var text []byte
		var message struct {
			ID     int
			Method string
			Result answer
			Params struct{ Entry struct{ Source string } }
			Error  json.RawMessage
		}
		if text, err = b.answers.ReadBytes(0); err == nil {
			err = json.Unmarshal(text[:len(text)-1], &message)
		}
		switch {
		case message.Method == "Runtime.exceptionThrown", message.Params.Entry.Source == "security":
			b.Faults = append(b.Faults, string(text))
		case message.ID != b.calls:
		case message.Error != nil || message.Result.ExceptionDetails != nil:
			err = errors.New(string(text))
		default:
			return message.Result, nil
		}
	}
	return answer{}, fmt.Errorf("%s: %w", method, err)
}

// Do calls a method for its effect.
func (b *Browser) Do(method string, with params) error {
	_, err := b.call(method, with)
	return err
}

// Eval returns the value of a JavaScript expression as text.
func (b *Browser) Eval(expression string) (string, error) {
	got, err := b.call("Runtime.evaluate", params{"expression": "String(" + expression + ")"})
	return got.Result.Value, err
}

// Screenshot returns a PNG of the window.
func (b *Browser) Screenshot() ([]byte, error) {
	got, err := b.call("Page.captureScreenshot", nil)
	return got.Data, err
}
