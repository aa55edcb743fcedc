// Holds each room's state, keeps the address in step with it, and asks Python about it.

import { readAddress, writeAddress } from "./address.js";
import { digitRoom } from "./digit.js";
import { named, tell } from "./dom.js";
import { ask, inBook, lessonAddress } from "./engine.js";
import { faceRoom } from "./face.js";
import { routingRoom } from "./routing.js";
import { sceneRoom } from "./scene.js";

const rooms = {};
let current = "digit";
let saving = null;
let outage = false;
let weights = null;
let visits = 0;

class Room {
  constructor(name, makeView, about) {
    Object.assign(this, { name, opening: about.opening, state: about.opening });
    this.section = document.getElementById(name);
    this.parts = named(this.section);
    this.parts.again.onclick = () => this.set(this.opening);
    this.view = makeView(this, about);
  }

  set(changes) {
    this.state = { ...this.state, ...changes };
    this.draw();
    this.catchUp();
    saving ??= setTimeout(save, 400); // browsers limit how often the address may change
  }

  draw() {
    this.view.drawState(this.state);
    const lesson = this.view.lesson(this.state);
    this.parts.lesson.href = lessonAddress(...lesson.split("#"));
    this.parts.lesson.textContent = `Read lesson ${parseInt(lesson)} →`;
  }

  // One question is out at a time, and the next is always the newest. So no answer can be overtaken.
  async catchUp() {
    if (this.section.ariaBusy === "true") return;
    this.section.ariaBusy = "true";
    const question = () => JSON.stringify({ ...this.state, ...this.view.unasked });
    try {
      while (this.asked !== question()) {
        const asked = question();
        const answer = await patiently(this.name, asked);
        this.asked = asked;
        if (answer.error) tell(answer.error);
        else this.view.drawAnswer(answer, JSON.parse(asked));
      }
    } finally {
      this.section.ariaBusy = "false";
    }
  }
}

// If the server has gone, say so, and wait for it to come back.
async function patiently(topic, question) {
  for (;;) {
    const answer = await ask(topic, question);
    if (outage !== Boolean(answer.gone)) tell(answer.gone ? answer.error : "");
    outage = Boolean(answer.gone);
    weights ??= answer.weights;
    if (answer.weights && answer.weights !== weights) {
      if (saving) save();
      location.reload(); // the server has another model now, with its own classes
    } else if (!outage) return answer;
    await new Promise((wake) => setTimeout(wake, 1500));
  }
}

function save() {
  clearTimeout(saving);
  saving = null;
  const changed = Object.values(rooms).filter((room) => JSON.stringify(room.state) !== JSON.stringify(room.opening));
  writeAddress(current, Object.fromEntries(changed.map((room) => [room.name, room.state])));
}

function enter(name) {
  current = name;
  for (const room of Object.values(rooms)) room.section.hidden = room.name !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  rooms[name].draw();
  rooms[name].catchUp();
}

// Python checks a state from the address before the page draws any of it.
async function openAddress() {
  const { room: name, work } = readAddress();
  const [visit, states] = [++visits, {}];
  let fault = work ? "" : "it is cut short, or damaged";
  for (const room of Object.values(rooms)) {
    const state = { ...room.opening };
    if (work?.[room.name]) {
      for (const key in state) state[key] = work[room.name][key] ?? null;
      const { error } = await patiently(room.name, JSON.stringify(state));
      if (error) fault = error;
      states[room.name] = error ? room.opening : state;
    }
  }
  if (visit !== visits) return; // a newer address has come
  for (const room of Object.values(rooms)) room.state = states[room.name] ?? room.opening;
  tell(fault && `Not all of this address could be used: ${fault}. The opening example stands in.`);
  enter(Object.hasOwn(rooms, name) ? name : "digit");
}

document.querySelector("#notice button").onclick = () => tell("");
document.getElementById("home").hidden = !inBook;
const about = await patiently("about", "{}");
document.getElementById("loading").hidden = true;
if (about.error) {
  tell(about.error);
} else {
  for (const [name, makeView] of Object.entries({ digit: digitRoom, routing: routingRoom, scene: sceneRoom, face: faceRoom })) {
    rooms[name] = new Room(name, makeView, { ...about[name], mostPoints: about.mostPoints });
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      visits++;
      enter(link.hash.slice(1));
      save();
    };
  }
  for (const end of ["pointerup", "click", "keyup", "change"]) addEventListener(end, () => saving && save());
  addEventListener("click", () => outage || tell(""), true); // a message lasts until the next click
  addEventListener("hashchange", () => {
    clearTimeout(saving);
    saving = null;
    openAddress();
  });
  await openAddress();
}
