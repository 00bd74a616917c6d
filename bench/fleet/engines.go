package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"holdfast/e2e"
)

const holdfastName, floorName = "Holdfast", "Floor"

// A starter starts an engine, which acts as the user holdfast.
type starter func(*run) error

func (r *run) spawn(program string, args ...string) error {
	log, err := os.OpenFile(filepath.Join(r.dir, filepath.Base(program)+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = log, log
	command.Env = append(os.Environ(), "KUBECONFIG="+r.sandbox.HoldfastKubeconfig, "RUNTIME_NAMESPACE=flux-system")
	process, err := e2e.StartProcess(command)
	if err == nil {
		r.engine = append(r.engine, process)
	}
	return err
}

func (r *run) stopEngine() (err error) {
	for _, process := range r.engine {
		err = errors.Join(err, process.End(syscall.SIGTERM))
	}
	r.engine = nil
	return err
}

func startHoldfast(r *run) error {
	return r.spawn("../bin/holdfast", "run", "--cache-dir", filepath.Join(r.dir, "cache"), "--listen", *listen, "--profile")
}

func fluxWith(flags ...string) starter {
	return func(r *run) error {
		if err := r.command("kubectl", "apply", "--server-side", "--filename", filepath.Join(*fluxDir, "crds")); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		storage, common := listener.Addr().String(), []string{"--metrics-addr=0", "--health-addr=127.0.0.1:0"}
		return errors.Join(listener.Close(), os.Mkdir(filepath.Join(r.dir, "artifacts"), 0o755), r.command("kubectl", "wait", "crd", "--all", "--for=condition=Established"),
			r.spawn(filepath.Join(*fluxDir, "bin/source-controller"), slices.Concat(common, flags, []string{"--storage-path=" + filepath.Join(r.dir, "artifacts"), "--storage-addr=" + storage, "--storage-adv-addr=" + storage})...),
			r.spawn(filepath.Join(*fluxDir, "bin/kustomize-controller"), slices.Concat(common, flags)...),
			r.spawn(filepath.Join(*fluxDir, "bin/helm-controller"), slices.Concat(common, flags)...))
	}
}

// command runs one of the programs in bin/ as the user admin.
func (r *run) command(program string, args ...string) error {
	out, err := exec.CommandContext(r.ctx, "../bin/"+program, append(args, "--kubeconfig", r.sandbox.Kubeconfig)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %.1000s", program, err, out)
	}
	return nil
}

// usage is what processes and their descendants have used.
type usage struct {
	cpu time.Duration
	// mib is resident, and private is the part of that which no file backs.
	mib, private float64
}

func usageOf(processes ...*e2e.Process) (total usage) {
	var add func(pid string)
	add = func(pid string) {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat") // one that has just ended counts for its parent
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		number := func(i int) float64 { n, _ := strconv.ParseFloat(fields[i-3], 64); return n }
		if len(fields) > 21 {
			const tick = 10 * time.Millisecond
			total.cpu += time.Duration(number(14)+number(15)+number(16)+number(17)) * tick
		}
		var size, resident, shared float64
		statm, _ := os.ReadFile("/proc/" + pid + "/statm")
		_, _ = fmt.Sscan(string(statm), &size, &resident, &shared) // as above
		page := float64(os.Getpagesize()) / (1 << 20)
		total.mib, total.private = total.mib+resident*page, total.private+(resident-shared)*page
		lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				add(child)
			}
		}
	}
	for _, process := range processes {
		add(strconv.Itoa(process.PID()))
	}
	return total
}
