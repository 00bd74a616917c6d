package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("needs promtool")
	}
	for _, args := range [][]string{{"check", "rules", "monitoring/rules.yaml"}, {"test", "rules", "testdata/rules_test.yaml"}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}

func TestMonitoringNamesOnlyMetricsThatExist(t *testing.T) {
	read := func(paths ...string) (all string) {
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all += string(text)
		}
		return all
	}
	if !json.Valid([]byte(read("monitoring/dashboard.json"))) {
		t.Error("the dashboard is no JSON")
	}
	code, names := read("../internal/controller/metrics.go", "../internal/controller/gauges.go"), regexp.MustCompile(`holdfast_\w+`)
	for _, name := range names.FindAllString(read("monitoring/dashboard.json", "monitoring/rules.yaml", "../docs/monitoring.md"), -1) {
		if !strings.Contains(code, strconv.Quote(strings.TrimSuffix(name, "_bucket"))) {
			t.Errorf("there is no metric %s", name)
		}
	}
	manual := read("../docs/monitoring.md")
	for _, name := range names.FindAllString(code, -1) {
		if !strings.Contains(manual, name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
