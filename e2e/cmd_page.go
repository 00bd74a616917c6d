package e2e

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

var screenshots = flag.String("screenshots", "", "keep the pictures of the web page in this `folder`")

// front is the part of the page that a person can act on.
const front = `(document.querySelector('dialog[open]') ?? document.body)`

// page uses holdfast ui in a browser. Click, shows and holds wait. Any exception in the page fails the scenario.
func (s *script) page(args []string) (err error) {
	switch verb := strings.Join(args[:min(1, len(args))], ""); {
	case verb == "open":
		err = s.openPage(args[1:])
	case s.browser == nil:
		return errUsage
	case verb == "shows" && len(args) == 2:
		err = s.pageShows(front+".innerText", args[1])
	case verb == "holds" && len(args) == 2:
		err = s.pageShows(args[1], "^true$")
	case verb == "click" && len(args) == 2:
		err = s.click(args[1])
	case verb == "keys" && len(args) > 1:
		err = s.press(args[1:])
	case verb == "window" && len(args) == 3:
		err = s.window(args[1], args[2])
	case verb == "picture" && len(args) == 2:
		err = s.picture(args[1])
	default:
		return errUsage
	}
	if err == nil && s.browser.Faults != nil {
		return fmt.Errorf("the page has had faults: %s", s.browser.Faults)
	}
	return err
}

func (s *script) openPage(flags []string) error {
	cmd := exec.Command(filepath.Join(binDir, "holdfast"), append([]string{"ui", "--kubeconfig", s.Getenv("KUBECONFIG")}, flags...)...)
	from, out, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = out, out
	ui, err := StartProcess(cmd)
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	s.t.Cleanup(func() { _ = errors.Join(ui.End(syscall.SIGTERM), from.Close()) })
	address, _ := bufio.NewReader(from).ReadString('\n')
	if !strings.HasPrefix(address, "http://127.0.0.1:") {
		return fmt.Errorf("holdfast ui says %q", address)
	}
	if s.browser == nil {
		if s.browser, err = NewBrowser(s.t); err != nil {
			return err
		}
	}
	return errors.Join(s.window("1200x900", "light"), s.browser.Do("Page.navigate", params{"url": strings.TrimSpace(address)}))
}

func (s *script) pageShows(expression, pattern string) error {
	want, err := regexp.Compile("(?is)" + pattern)
	if err != nil {
		return err
	}
	return Eventually(func() error {
		got, err := s.browser.Eval(expression)
		if err == nil && !want.MatchString(got) {
			text, _ := s.browser.Eval(front + ".innerText")
			return fmt.Errorf("no match for %#q in %.50q; the page says:\n%s", pattern, got, text)
		}
		return err
	})
}

// click presses the first button or link whose text ends as given.
func (s *script) click(text string) error {
	return s.pageShows(fmt.Sprintf(`(found => (found?.click(), !!found))([...%s.querySelectorAll('button:enabled, a')].find(e => e.innerText?.endsWith(%q)))`, front, text), "true")
}

var namedKeys = map[string]params{
	"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}, "Escape": {"windowsVirtualKeyCode": 27},
}

func (s *script) press(keys []string) (err error) {
	for _, key := range keys {
		event := params{"text": key}
		if named := namedKeys[key]; named != nil {
			event = maps.Clone(named)
		}
		for _, event["type"] = range []string{"keyDown", "keyUp"} {
			event["key"] = key
			err = errors.Join(err, s.browser.Do("Input.dispatchKeyEvent", event))
		}
	}
	return err
}

func (s *script) window(size, scheme string) error {
	var width, height int
	if _, err := fmt.Sscanf(size, "%dx%d", &width, &height); err != nil {
		return errUsage
	}
	return errors.Join(s.browser.Do("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
		s.browser.Do("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}))
}

// picture demands that nothing reaches beyond the window's width, and keeps a screenshot if asked to.
func (s *script) picture(name string) error {
	if err := s.pageShows("document.documentElement.scrollWidth <= innerWidth", "true"); err != nil || *screenshots == "" {
		return err
	}
	png, err := s.browser.Screenshot()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o666)
}
