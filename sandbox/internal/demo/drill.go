package demo

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

const repairTimeout = 30 * time.Second

// A drill is one piece of damage, and the field that shows it.
type drill struct {
	story    string
	kubectl  []string
	resource schema.GroupVersionResource
	name     string
	field    []string
	repair   string
}

var drills = []drill{
	{
		story:    "Delete an object.",
		kubectl:  []string{"delete", "service", "greeter", "--wait=false"},
		resource: schema.GroupVersionResource{Version: "v1", Resource: "services"},
		name:     "greeter",
		field:    []string{"spec", "ports"},
		repair:   "Service/greeter is back",
	},
	{
		story:    "Scale a Deployment of a Helm release to zero.",
		kubectl:  []string{"scale", "deployment", release, "--replicas=0"},
		resource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"},
		name:     release,
		field:    []string{"spec", "replicas"},
		repair:   "Deployment/web has its replicas again",
	},
	{
		story:    "Add a field that the chart never mentions.",
		kubectl:  []string{"set", "env", "cronjob/web-report", "DEBUG=1"},
		resource: schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "cronjobs"},
		name:     "web-report",
		field:    []string{"spec", "jobTemplate", "spec", "template", "spec", "containers"},
		repair:   "CronJob/web-report has lost DEBUG",
	},
}

func (d *demo) damage(ctx context.Context) error {
	for _, drill := range drills {
		d.say("\n%s", drill.story)
		took, err := d.perform(ctx, drill)
		if err != nil {
			return fmt.Errorf("%s/%s: %w", drill.resource.Resource, drill.name, err)
		}
		d.say("=> %s, %.0f ms later.", drill.repair, took.Seconds()*1000)
	}
	return nil
}

// perform does the damage under a watch, and returns how long it lasted.
func (d *demo) perform(ctx context.Context, drill drill) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, repairTimeout)
	defer cancel()

	objects := d.client.Resource(drill.resource).Namespace(namespace)
	before, err := objects.Get(ctx, drill.name, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	watcher, err := objects.Watch(ctx, metav1.ListOptions{
		FieldSelector:   "metadata.name=" + drill.name,
		ResourceVersion: before.GetResourceVersion(),
	})
	if err != nil {
		return 0, err
	}
	defer watcher.Stop()

	// Events are timed as they arrive, which is often before kubectl has exited.
	kubectl := make(chan error, 1)
	go func() { kubectl <- d.show(ctx, "kubectl", append([]string{"-n", namespace}, drill.kubectl...)...) }()
	took, err := timeRepair(watcher, func(now *unstructured.Unstructured) bool {
		return reflect.DeepEqual(field(now, drill.field...), field(before, drill.field...))
	})
	return took, errors.Join(<-kubectl, err)
}

// timeRepair measures from the event that shows damage to the one that shows none.
func timeRepair(watcher watch.Interface, intact func(*unstructured.Unstructured) bool) (time.Duration, error) {
	var damaged time.Time
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			break
		}
		whole := event.Type != watch.Deleted && intact(object)
		switch {
		case !whole && damaged.IsZero():
			damaged = time.Now()
		case whole && !damaged.IsZero():
			return time.Since(damaged), nil
		}
	}
	return 0, fmt.Errorf("saw no repair within %s", repairTimeout)
}

// field returns the value at path, or nil.
func field(object *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}
